# The figures of timelines, on real conversations and on ones that are assembled from LibriSpeech.
defaults:
  - librispeech
  - _self_
prepare:
  name: conversations
  minutes: 15  # Of each style of assembled conversation.
# Timelines use the built-in background, so the recipe's own is as small as can be.
scorers: [linear]
conditions: []
em:
  num_gauss: 16
study: conversations
