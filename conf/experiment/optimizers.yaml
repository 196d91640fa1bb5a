# @package _global_
# Every optimizer with its defaults, on an ill-conditioned problem, each from three starts.
defaults:
  - override /data: conditioned
  - override /init: normal

data:
  condition: 500

hydra:
  sweeper:
    params:
      optimizer: glob(*)
      init.seed: range(3)
