# @package _global_
# What the recipes for real use share. docs/accuracy.md says how it was chosen.
em:
  num_gauss: auto
norm: auto  # ZT-norm with features=tuned, and raw scores with any other front end.
