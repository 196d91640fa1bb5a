name: adaline
l1: null
lower: null
upper: null
