# @package _global_
# A small network from twelve starts, which end in different local minima.
defaults:
  - override /data: curve
  - override /model: mlp
  - override /optimizer: barzilai_borwein

data:
  standardize: true
  test_fraction: 0.25
model:
  hidden: 3
  l2: 1.0e-3

hydra:
  sweeper:
    params:
      init.seed: range(12)
