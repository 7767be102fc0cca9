"""What a run shows about the model and the table."""
