"""Row blocks of any matrix, its scale, and the bulk's units."""
