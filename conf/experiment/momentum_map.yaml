# @package _global_
# The heavy ball's cost over its rate and its momentum, with the stability limit 2 (1 + momentum) / L.
defaults:
  - override /data: conditioned
  - override /optimizer: momentum

data:
  condition: 100

stop:
  max_iter: 1000

tracking:
  series: [] # the report has the curves all the same

hydra:
  sweeper:
    params:
      optimizer.lr: 0.25/L,0.5/L,0.75/L,1/L,1.25/L,1.5/L,1.75/L,2/L,2.25/L,2.5/L,2.75/L,3/L,3.25/L,3.5/L,3.75/L,4/L
      optimizer.momentum: range(0,1,0.05)
