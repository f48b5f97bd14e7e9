# @package _global_
# What the recipes for real use share. docs/accuracy.md has its error rates.
em:
  num_gauss: auto
tuned_system:
  selector: hash
  norm: s  # For the scorers that do not learn, given 20 or more background speakers who are not enrolled.
tuned_scorers: [robust, gmm]
tuned_conditions: [room, noise, babble, phone]
