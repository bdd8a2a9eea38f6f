"""Importance sampling: one loop, and a target for each structure of model."""
