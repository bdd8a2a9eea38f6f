"""Deterministic solvers: the mode, expectation propagation, and the integral over h."""
