name: lbfgs
history_size: 10
precondition: false
wolfe: 0.9
