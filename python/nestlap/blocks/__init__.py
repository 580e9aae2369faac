"""Latent Gaussian blocks."""
