"""The names that the field's tools give to what is no gene or no cell. They are listed in conventions.toml."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from importlib import resources

import numpy as np

_TABLE = tomllib.loads(resources.files("derive.counts").joinpath("conventions.toml").read_text(encoding="utf-8"))


def _pattern(*keys: str) -> re.Pattern[str]:
    either = "|".join(entry for key in keys for entry in _TABLE[key])
    return re.compile(re.sub(r"_(?!\])", "(?:[-_. ]?)", either), re.IGNORECASE)


SUMMARY_ROW = _pattern("summary_rows")
CELL_ANNOTATION = _pattern("cell_annotations")
GENE_ANNOTATION = _pattern("gene_annotations")
READS, TPM, FPKM = _pattern("read_measures"), _pattern("tpm_measures"), _pattern("fpkm_measures")
SUM = _pattern("sums")
SPIKE_IN = _pattern("spike_ins")
FEATURE_TYPE_HEADING = _pattern("feature_type_headings")
OTHER_FEATURE_TYPE = _pattern("other_feature_types")
OTHER_FEATURE_NAME = _pattern("other_feature_names")
ROW_NUMBERS = _pattern("row_numbers")
GENE_NAMES = _pattern("gene_names")
CELL_NAMES = _pattern("cell_names")
NAMES_HEADING = _pattern("row_numbers", "gene_names", "cell_names")
LONG_CELLS = _pattern("long_cells")
LONG_VALUES = _pattern("long_values")


def matching(pattern: re.Pattern[str], names: Iterable[str]) -> np.ndarray:
    return np.fromiter(map(bool, map(pattern.fullmatch, names)), bool)


def transcripts(*type_columns: Iterable[object]) -> np.ndarray | None:
    """Which features are RNA, by their types; None for all. Antibodies and guides say nothing of a cell's capture."""
    masks = []
    for column in type_columns:
        kinds, kind_of = np.unique([str(kind) for kind in column], return_inverse=True)
        is_rna = kinds == "Gene Expression" if "Gene Expression" in kinds else ~matching(OTHER_FEATURE_TYPE, kinds)
        if is_rna.any() and not is_rna.all():
            masks.append(is_rna[kind_of])
    return np.logical_and.reduce(masks) if masks else None


def spike_in_key(name: str) -> str:
    """One spelling for ERCC-00002, ERCC.00002 and gERCC_00002."""
    found = re.search(r"(?i)ERCC[-_. ]?(\d{5})(?!\d)", name)
    return f"ERCC-{found[1]}" if found else name


def listed(names: Sequence[str], most: int = 30) -> str:
    """Names for a note or a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"'{name}'" for name in names[:most]) + more
