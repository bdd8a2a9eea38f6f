"""Predictions for a row, or a group, under the posterior without it."""
