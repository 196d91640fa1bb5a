"""What every other folder may use: errors, wording, keys and threads."""
