# @package _global_
# The Lasso on the diabetes data: proximal descent against its accelerated form. A larger l1 leaves more zeros.
defaults:
  - override /data: diabetes

hydra:
  sweeper:
    params:
      optimizer: gd,fista
      model.l1: 0.01,0.1,1
