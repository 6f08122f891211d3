"""Names of genes, and how two tables of them are matched."""
