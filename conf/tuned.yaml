# @package _global_
# What the recipes for real use share. docs/accuracy.md says how it was chosen.
em:
  num_gauss: auto
norm: auto  # ZT-norm given features=tuned and 20 or more background speakers; otherwise raw scores.
