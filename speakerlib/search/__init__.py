"""The gallery, normalisation and decisions."""
