name: nesterov
momentum: 0.9
