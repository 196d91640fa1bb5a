name: lbfgs
history_size: 10
wolfe: 0.9
