"""The model directory. Only this package knows its files."""
