"""The optimizers, a family a file. Each steps many runs at once."""
