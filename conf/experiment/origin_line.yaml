# @package _global_
# One parameter: the slope of a line through the origin.
defaults:
  - override /data: origin_line
  - override /stop: gradient

data:
  seed: 0
model:
  intercept: false
optimizer:
  lr: 0.1
stop:
  tol: 0.001
  max_iter: 1000
tracking:
  series: [loss, gap, grad_norm, theta]
