"""The user's columns and tables as checked codes and arrays."""
