"""From a file as people save it to typed columns: bytes, then cells, then a header and rows, then values."""
