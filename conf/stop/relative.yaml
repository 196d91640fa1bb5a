# The gradient is at most tol times its natural size, whatever the units.
name: relative
tol: auto
