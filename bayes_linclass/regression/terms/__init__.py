"""Terms with hyperparameters, a file for each kind."""
