"""The PyMC twins, their sampling and the ArviZ adapter. Importing a module here loads PyMC or ArviZ."""
