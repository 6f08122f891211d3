"""Row blocks of any matrix, where the cells' counts and sizes come from, and the bulk's units."""
