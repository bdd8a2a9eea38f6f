"""A posterior joined to what its data meant: one frozen record for each family of models."""
