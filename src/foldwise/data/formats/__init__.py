"""File formats: from a file as people save it to a `RawTable`, which has column names but no inferred types."""
