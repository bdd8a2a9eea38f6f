"""The PyMC twins, their sampling and the ArviZ adapter. Nothing else loads PyMC or ArviZ."""
