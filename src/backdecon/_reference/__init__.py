"""Named statistics of the cell types: their sums, their markers, and pools of studies."""
