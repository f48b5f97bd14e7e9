# The experiments of Sarkar, Umesh and Rath, on LibriSpeech.
defaults:
  - librispeech
  - _self_
  - override /features: mfcc39_cmvn
em:
  num_gauss: 2048
scorers: [gmm, mllr, cascade]
study: fast_mllr_id
