"""The mathematics of diagonal Gaussian mixtures."""
