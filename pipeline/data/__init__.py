"""Generators and tables, as datasets with names and a digest."""
