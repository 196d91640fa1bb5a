name: logistic
