# The error rates by telephone, in rooms and in noise, on LibriSpeech.
defaults:
  - librispeech
  - _self_
prepare:
  name: conditions
scorers: [robust, isv, ivector, gmm]
study: conditions
