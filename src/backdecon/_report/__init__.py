"""A result for people who do not run Python: what is said of it, as a web page or as a workbook."""
