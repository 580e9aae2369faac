"""Fitting a model, and what a fit gives back."""
