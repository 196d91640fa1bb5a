# @package _global_
# The paths of five optimizers along Rosenbrock's curved valley.
defaults:
  - override /model: rosenbrock

hydra:
  sweeper:
    params:
      optimizer: gd,momentum,adam,barzilai_borwein,lbfgs
