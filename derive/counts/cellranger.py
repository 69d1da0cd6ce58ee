"""Cell Ranger's h5 files, versions 2 and 3."""

from collections.abc import Callable, Iterator
from typing import Any

from derive.counts.conventions import transcripts
from derive.counts.extras import require
from derive.counts.records import Source
from derive.counts.storage import Piece, compressed_pieces
from derive.errors import InputError, nearest


def h5_source(place: str, file: Any, reopen: Callable[[], Any], genome: str | None) -> Source:
    """Version 3 has one group, `matrix`; version 2 has one for each genome."""
    h5py = require("h5py")
    groups = [name for name, group in file.items() if isinstance(group, h5py.Group) and "barcodes" in group]
    if not groups:
        raise InputError(f"{place} is no AnnData, loom or Cell Ranger file")
    if genome is None and len(groups) > 1:
        raise InputError(f"{place} holds several genomes; choose one as the layer: {', '.join(groups)}")
    if genome is not None and genome not in groups:
        raise InputError(f"{place} has no layer '{genome}'{nearest(genome, groups)}")
    key = genome or groups[0]

    def texts(name: str) -> tuple[str, ...]:
        return tuple(file[key][name].asstr("utf-8")[:])

    newer = "features" in file[key]
    genes, cells = texts("features/name" if newer else "gene_names"), texts("barcodes")

    def pieces() -> Iterator[Piece]:
        with reopen() as reopened:
            yield from compressed_pieces(reopened[key], (len(genes), len(cells)), by_rows=False)

    return Source(
        place,
        pieces,
        genes_in_rows=True,
        genes=genes,
        cells=cells,
        gene_ids=texts("features/id" if newer else "genes"),
        transcripts=transcripts(texts("features/feature_type")) if newer else None,
    )
