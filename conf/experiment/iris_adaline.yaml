# @package _global_
# Setosa against versicolor. The rate that diverges on raw features is the right one on standardized ones.
defaults:
  - override /data: iris
  - override /model: adaline
  - override /stop: iterations

data:
  classes: [setosa, versicolor]
  features: [sepal_length, petal_length]
stop:
  max_iter: 15

hydra:
  sweeper:
    params:
      data.standardize: true,false
      optimizer.lr: 0.01,1.0
