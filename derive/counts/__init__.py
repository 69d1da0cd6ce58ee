"""Count matrices: reading them from the field's formats, and writing tables of results."""

from derive.counts.reading import CountSource, Names, Orientation, read_abundances, read_counts
from derive.counts.records import Block, Counts
from derive.counts.tables import read_cell_values
from derive.counts.writing import write_csv

__all__ = [
    "Block",
    "CountSource",
    "Counts",
    "Names",
    "Orientation",
    "read_abundances",
    "read_cell_values",
    "read_counts",
    "write_csv",
]
