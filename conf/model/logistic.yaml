name: logistic
l1: null
lower: null
upper: null
