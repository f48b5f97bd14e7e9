# What Kaldi's sid scripts feed a UBM: deltas, centred 300-frame mean removal, voiced frames.
# The library's defaults are that chain, but for these two habits of compute-mfcc-feats.
name: kaldi_sid
mfcc:
  dither: 1.0
first_channel: true
