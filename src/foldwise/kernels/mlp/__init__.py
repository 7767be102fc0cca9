"""Training and running dense networks."""
