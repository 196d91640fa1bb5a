"""What is minimized: losses on rows of data, their penalty, and their optima."""
