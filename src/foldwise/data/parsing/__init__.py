"""Type inference and parsing: from a `RawTable`'s cells to numbers, dates and labels."""
