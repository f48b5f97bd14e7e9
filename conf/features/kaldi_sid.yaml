# What Kaldi's sid scripts feed a UBM: deltas, centred 300-frame mean removal, voiced frames.
# The library's defaults are that chain.
name: kaldi_sid
first_channel: true
