"""What is stored, by key and model: results and both kinds of comparison, as tables and in words."""
