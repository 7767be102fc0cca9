"""The metrics and their confidence intervals. `metric` is the interface, and `definitions` is the registry."""
