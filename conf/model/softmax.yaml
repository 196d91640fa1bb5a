name: softmax
l1: null
lower: null
upper: null
