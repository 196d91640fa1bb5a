# @package _global_
# Every optimizer at the best of six constant rates, on two losses, each under three penalties.
defaults:
  - override /data: breast_cancer

stop:
  max_iter: 500

tracking:
  series: [] # the report has the curves all the same

hydra:
  sweeper:
    params:
      model: adaline,logistic
      model.l2: 0.03,0.1,1
      optimizer: glob(*)
      optimizer.lr: 0.01/L,0.1/L,1/L,1.9/L,3.5/L,10/L
      optimizer.momentum: auto
