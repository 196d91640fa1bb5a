# An update changed the loss by at most tol.
name: loss_change
tol: 1.0e-9
