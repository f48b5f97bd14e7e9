"""From files and arrays to samples of one voice."""
