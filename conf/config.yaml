# `speakerlib STEP --cfg` prints every key with its value.
defaults:
  - library_defaults  # From the library's dataclasses: features.*, em.*, selector, top_c, norm and norm_top.
  - _self_
  - features: tuned
  - scorer: gmm  # Each installed scorer is an option, made from its dataclass.
  - engine: local
  - recipe: null  # recipes/NAME/recipe.yaml

nj: null  # Jobs; null is every available core.
channel: null  # Of audio whose channels differ: 0, 1, ... or mix.
cohort_size: 256  # Background utterances that a model directory keeps for norm=.
top: 5  # Answers per utterance.
threshold: null  # A best score below it is answered with "unknown".

# The prior of a target and the costs of errors. null is 0.01 for the DCF and 0.5 for decisions.
p_target: null
c_miss: 1.0
c_fa: 1.0

# Set by recipes.
prepare: null  # Which module of local/ makes the data directories, and its options.
scorers: []  # The systems to compare; scorer= narrows a run to one.
ubm_sizes: []  # If any, everything is run for each of these em.num_gauss.
tuned_system: {}  # Defaults that hold with features=tuned only; other front ends keep raw, exact scores.
study: null  # A module of the recipe that adds its own tables and plots.

hydra:
  output_subdir: null
  job:
    chdir: false
