"""The command line: one thin module per step. Only this package knows Hydra."""
