"""Each kind of term again, in PyMC."""
