# @package _global_
# What the recipes for real use share. docs/accuracy.md says how it was chosen.
em:
  num_gauss: auto
tuned_system:
  selector: sq
  norm: zt  # Given 20 or more background speakers who are not enrolled.
