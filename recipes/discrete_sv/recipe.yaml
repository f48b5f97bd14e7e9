# Tables 3 and 4 and Figure 1 of Ye, Mak and Mak, on LibriSpeech.
defaults:
  - librispeech
  - _self_
  - override /features: mfcc24_warp
ubm_sizes: [64, 128, 256, 512, 1024, 2048]
scorers:
  - gmm
  - hddm_i
  - dmm_c
  - hddmm_a
  - hddmm_b
  - {scorer: dmm_a, only: 512}
  - {scorer: dmm_b, only: 512}
  - {scorer: dmm_d, only: 512}
  - {scorer: hddm_a, only: 1024}
  - {scorer: hddm_b, only: 1024}
  - {scorer: hddm_c, only: 1024}
  - {scorer: hddm_d, only: 1024}
  - {scorer: hddm_e, only: 1024}
  - {scorer: hddm_f, only: 1024}
  - {scorer: hddm_g, only: 1024}
  - {scorer: hddm_h, only: 1024}
# The paper's cost.
c_miss: 10
study: discrete_sv
