"""Maps from coefficients to the rows' predictors, a file for each kind."""
