"""Expression within cell types, and the test of what changed in them."""
