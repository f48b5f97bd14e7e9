# Sarkar, Umesh and Rath: C1 to C13 of the telephone band, with deltas and double deltas, normalised per utterance.
name: mfcc39_cmvn
mfcc:
  sample_frequency: 8000
  frame_length: 20
  num_mel_bins: 21
  low_freq: 300
  high_freq: 3400
  num_ceps: 14
vad:
  method: gaussians
drop_c0: true
delta_window: 2
norm: utterance
norm_vars: true
norm_before_vad: false
