"""Priors on the coefficients: a file for each kind."""
