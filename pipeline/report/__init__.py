"""Frames and arrays to rankings, plots and pages."""
