"""Users' own tables: `read_sheet` once, then `select` a dataset or `encode` new rows."""

from pipeline.data.table.formats import read_sheet
from pipeline.data.table.grid import Dialect
from pipeline.data.table.recipe import encode, gaps, numeric_recipe
from pipeline.data.table.selection import select
from pipeline.data.table.sheet import Sheet

__all__ = ["Dialect", "Sheet", "encode", "gaps", "numeric_recipe", "read_sheet", "select"]
