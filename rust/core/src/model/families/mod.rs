//! The built-in likelihoods.
