# The model's own start: zeros, a function's customary one, or the point nearest zero within the bounds.
name: auto
