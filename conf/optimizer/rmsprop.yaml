name: rmsprop
rho: 0.99
eps: 1.0e-8
