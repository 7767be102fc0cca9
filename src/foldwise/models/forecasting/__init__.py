"""How a model treats time: the columns that it may extrapolate, and the trend that is taken out of its target."""
