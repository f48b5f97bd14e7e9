"""What the commands share: their keys and help, Hydra, and their output."""
