# Stop after the update whose gradient was shorter than tol.
name: gradient
tol: 1.0e-6
