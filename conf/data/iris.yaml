# Fisher's irises, as scikit-learn ships them.
name: iris
standardize: true
target: null
features: null
classes: null
