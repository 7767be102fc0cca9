"""Files to typed columns; columns and labels to arrays."""
