//! The built-in latent blocks.
