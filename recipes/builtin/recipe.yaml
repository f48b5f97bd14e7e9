# Calibrates the background that the package ships, and measures it on households. builtin=false trains it anew.
defaults:
  - librispeech
  - _self_
prepare:
  name: builtin
  scenes: 156  # Groups of ten people that the calibration learns from.
cohort_size: 64
# With seconds of enrolment, plain linear scores make up for what ISV takes from a speaker.
scorers:
  - scorer: {name: fusion, first: {name: robust, weight: 0.01}, second: linear}
study: builtin
