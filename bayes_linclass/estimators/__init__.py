"""The estimators: each checks its arguments, calls a solver and holds the frozen result."""
