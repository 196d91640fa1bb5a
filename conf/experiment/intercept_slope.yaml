# @package _global_
# Two parameters from a random start, until the summed squared error changes by at most 0.01.
defaults:
  - override /init: uniform
  - override /stop: loss_change

optimizer:
  lr: 0.01
stop:
  tol: 5.0e-5
  max_iter: 1000
