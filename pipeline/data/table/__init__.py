"""Users' own tables: `formats` reads a sheet, `selection` makes a dataset of it, and `recipe` encodes new rows."""
