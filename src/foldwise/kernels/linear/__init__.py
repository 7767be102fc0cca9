"""Products, factorisations and gradients for linear models."""
