"""What a call reads from a MuData, checked before any fitting."""
