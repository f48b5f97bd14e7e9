# The default: 19 MFCCs and their deltas, warped. docs/accuracy.md says how it was chosen.
name: tuned
mfcc:
  num_ceps: 20
  num_mel_bins: 40
  low_freq: 60
  high_freq: -400  # Below Nyquist, where resamplers and codecs differ.
vad:
  method: speech
  frames_context: 5  # Keeps the quiet edges of words.
  proportion_threshold: 0.12
drop_c0: true
delta_order: 1
delta_window: 3
norm: warp
norm_window: 301
norm_before_vad: false
