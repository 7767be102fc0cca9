"""`select` and its `Result`, which join the other rooms."""
