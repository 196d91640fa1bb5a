# The Wisconsin diagnostic data of Wolberg, Street and Mangasarian, as scikit-learn ships it.
name: breast_cancer
standardize: true
target: null
features: null
