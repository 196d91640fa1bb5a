name: linear
l1: null
lower: null
upper: null
