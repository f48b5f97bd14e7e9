# Ye, Mak and Mak: 12 MFCCs and their deltas, warped over 3 s. Warping undoes any mean, so their CMN is implied.
name: mfcc24_warp
vad:
  method: gaussians
drop_c0: true
delta_order: 1
delta_window: 2
norm: warp
norm_window: 301
norm_before_vad: false
