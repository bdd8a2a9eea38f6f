"""Grouping factors: their labels, limits and checks, and their encoder."""
