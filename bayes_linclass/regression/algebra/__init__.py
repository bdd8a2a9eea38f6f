"""Linear algebra: from theta to predictors, and Gaussians with each kind of precision."""
