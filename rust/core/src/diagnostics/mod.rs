//! Scores that say whether a fit can be trusted.
