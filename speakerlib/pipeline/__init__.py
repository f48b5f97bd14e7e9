"""Recipes as stages. It takes dataclasses, and knows nothing of Hydra."""
