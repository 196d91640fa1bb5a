# @package _global_
# Two parameters from (1, 1), for exactly 1,000 updates.
defaults:
  - override /init: ones
  - override /stop: iterations

optimizer:
  lr: 0.01
stop:
  max_iter: 1000
