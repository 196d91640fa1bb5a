"""The hot loops, compiled by Numba. That takes a while to import, so this folder is imported when first needed."""
