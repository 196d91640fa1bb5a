# Exactly max_iter updates.
name: iterations
