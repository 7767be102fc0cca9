"""Dense networks, trained by the compiled engine."""
