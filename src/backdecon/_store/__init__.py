"""The slots in which results are stored, the record of a call, and their formats."""
