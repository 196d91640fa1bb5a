# The diabetes data of Efron, Hastie, Johnstone and Tibshirani, as scikit-learn ships it, in its raw units.
name: diabetes
standardize: true
target: null
features: null
