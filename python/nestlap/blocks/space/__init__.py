"""Matern fields: where their points lie, how they are held, and how they reach new places."""
