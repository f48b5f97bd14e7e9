"""One folder for each recipe: its settings, and its measured results."""
