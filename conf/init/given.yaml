name: given
theta: null # in the data's units, intercept first
