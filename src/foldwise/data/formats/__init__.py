"""From a file as people save it to a header and rows of untyped cells."""
