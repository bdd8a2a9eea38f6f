"""Regression (Bishop 4.3 to 4.5), as one latent Gaussian model. See docs/architecture.md."""
