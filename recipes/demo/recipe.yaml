# Synthetic voices, made on the spot.
defaults:
  - override /features: mfcc24_warp
prepare:
  name: demo
  speakers: 24
  background_speakers: 48
  seed: 0
em:
  num_gauss: 64
scorers: [gmm, linear, mllr, cascade, dmm, hddmm, hddm]
