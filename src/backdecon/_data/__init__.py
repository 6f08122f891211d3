"""The only code that knows AnnData's formats and the slots in which results are stored."""
