name: svm
l1: null
lower: null
upper: null
