"""A fitted model written out as a short Python function, for someone else to compute."""
