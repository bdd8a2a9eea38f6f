"""Missing predictors: the columns as an imputation sees them, and the values that fill them."""
