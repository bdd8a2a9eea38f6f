"""The ways to find a regression's posterior, a file for each, and the choice among them."""
