"""Column transformers, fitted on each fold's training rows."""
