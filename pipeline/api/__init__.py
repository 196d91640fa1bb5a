"""What gdsweep can do, for Python callers and for the command alike."""
