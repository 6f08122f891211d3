"""Tables as programs and people save them, read as matrices with named rows and columns."""
