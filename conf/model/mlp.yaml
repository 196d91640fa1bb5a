# @package _global_
defaults:
  - override /init: normal # zero is a saddle

model:
  name: mlp
  hidden: 8
  task: auto # classification for labels or a target with two values, else regression
