"""From fractions to outcomes: statistics on arrays and data frames."""
