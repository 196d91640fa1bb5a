# @package _global_
# Rates that are too slow, right and too large, with and without momentum, each from three starts.
defaults:
  - override /init: normal

stop:
  max_iter: 1000

hydra:
  sweeper:
    params:
      optimizer: gd,momentum
      optimizer.lr: 0.001,0.01,0.1,0.5,1.0,2.0,4.0
      init.seed: range(3)
