"""Logistic and softmax regression, by preconditioned L-BFGS and Newton's method."""
