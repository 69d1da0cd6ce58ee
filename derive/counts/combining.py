"""Several matrices as one experiment: the channels of the same cells, or samples of other cells."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from scipy import sparse

from derive.counts import storage
from derive.counts.conventions import listed
from derive.counts.records import Counts, Tallies, matrix_source
from derive.counts.survey import survey
from derive.errors import InputError


def aligned(layers: Sequence[Counts]) -> list[Counts]:
    """With the genes and the cells that all have, in the order of the first. They are matched by name."""
    first = layers[0]
    if all(other.cells == first.cells and _same_genes(other, first) for other in layers):
        return [*layers]
    genes, gene_note = _common_genes(layers)
    cells, cell_note = _common(layers, [layer.cells for layer in layers], "cell")
    found = []
    for layer, rows, columns in zip(layers, genes, cells, strict=True):
        source = layer.source
        changes = {
            "place": source.place,
            "cells": tuple(first.cells[at] for at in cells[0]),
            "annotations": {name: values[columns] for name, values in source.annotations.items()},
            "label_columns": {name: layer.labels(name)[columns] for name in source.annotations},
            "unassigned": None if source.unassigned is None else source.unassigned[columns],
            "notes": (*source.notes, *gene_note, *cell_note),
        }
        found.append(_rebuilt(_whole(layer)[rows][:, columns], first, genes[0], changes))
    return found


def pooled(samples: Mapping[Hashable, Counts]) -> Counts:
    """All samples' cells, in turn, with the genes and the annotations that all have."""
    parts = [*samples.values()]
    genes, note = _common_genes(parts)
    cells = tuple(chain.from_iterable(part.cells for part in parts))
    if len(set(cells)) < len(cells):
        cells = tuple(f"{label}:{cell}" for label, part in samples.items() for cell in part.cells)
    names = [name for name in parts[0].annotations if all(name in part.annotations for part in parts)]
    unassigned = [part.source.unassigned for part in parts if part.source.unassigned is not None]
    changes = {
        "place": " and ".join(dict.fromkeys(part.source.place for part in parts)),
        "cells": cells,
        "annotations": {name: np.concatenate([part.annotation(name) for part in parts]) for name in names},
        "label_columns": {name: np.concatenate([part.labels(name) for part in parts], dtype=object) for name in names},
        "unassigned": np.hstack(unassigned) if len(unassigned) == len(parts) else None,
        "notes": (*dict.fromkeys(chain.from_iterable(part.source.notes for part in parts)), *note),
    }
    matrix = sparse.hstack([_whole(part)[rows] for part, rows in zip(parts, genes, strict=True)], format="csr")
    return _rebuilt(matrix, parts[0], genes[0], changes)


def summed(layers: Sequence[Counts]) -> Counts:
    """Aligned layers as one matrix, of which only the totals and the annotations may be read."""
    first = layers[0]
    if len(layers) == 1:
        return first
    source = replace(
        first.source,
        pieces=lambda: chain.from_iterable(layer.source.gene_pieces() for layer in layers),
        genes_in_rows=True,
        array=None,
        annotations={name: layer.annotation(name) for layer in reversed(layers) for name in layer.annotations},
        label_columns={name: layer.labels(name) for layer in reversed(layers) for name in layer.annotations},
    )
    totals = np.sum([layer.totals() for layer in layers], axis=0)
    return replace(first, source=source, tallies=Tallies(first.stored, totals))


def joint_blocks(layers: Sequence[Counts]) -> Iterator[sparse.csr_array]:
    """The chosen genes of aligned layers, in order, with the layers' cells side by side."""
    runs = [*storage.spans(np.sum([layer.stored[layer.chosen] for layer in layers], axis=0), storage.ENTRIES)]
    streams = [storage.regroup(layer.source.gene_pieces(), layer.chosen, runs, len(layer.cells)) for layer in layers]
    for parts in zip(*streams, strict=True):
        yield parts[0] if len(parts) == 1 else sparse.hstack(parts, format="csr")


def _same_genes(one: Counts, other: Counts) -> bool:
    ids = one.source.gene_ids, other.source.gene_ids
    return one.all_genes == other.all_genes and (None in ids or ids[0] == ids[1])


def _common_genes(parts: Sequence[Counts]) -> tuple[list[np.ndarray], tuple[str, ...]]:
    ids = [part.source.gene_ids or () for part in parts]
    by_id = all(own and len(set(own)) == len(own) for own in ids)
    return _common(parts, ids if by_id else [part.all_genes for part in parts], "gene")


def _common(
    parts: Sequence[Counts], names: Sequence[tuple[str, ...]], what: str
) -> tuple[list[np.ndarray], tuple[str, ...]]:
    """Where each part has the names that all have, and a note on the others."""
    if all(own == names[0] for own in names):
        return [np.arange(len(names[0]))] * len(names), ()
    for part, own in zip(parts, names, strict=True):
        name, times = Counter(own).most_common(1)[0]
        if not part.source.named:
            raise InputError(f"the matrices differ in their {what}s, and an array has no names to match them by")
        if times > 1:
            raise InputError(f"the matrices differ in their {what}s, and {part.source.place} has '{name}' twice")
    places = [{name: at for at, name in enumerate(own)} for own in names]
    everywhere = set(names[0]).intersection(*places)
    if not everywhere:
        raise InputError(f"no {what} has the same name in {' and '.join(part.source.place for part in parts)}")
    others = [name for name in dict.fromkeys(chain(*names)) if name not in everywhere]
    note = f"Left out, since not every matrix has them: {len(others):,} of the {what}s ({listed(others, 3)})."
    shared = [name for name in names[0] if name in everywhere]
    return [np.array([own[name] for name in shared]) for own in places], (note,) if others else ()


def _whole(counts: Counts) -> sparse.csr_array:
    return replace(counts, chosen=np.arange(len(counts.all_genes))).matrix()


def _rebuilt(matrix: sparse.csr_array, like: Counts, rows: np.ndarray, changes: Mapping[str, object]) -> Counts:
    """The matrix has these genes of `like`, and the same ones are chosen."""
    source, places = like.source, np.full(len(like.all_genes), -1)
    described = {
        "genes": tuple(source.genes[at] for at in rows),
        "gene_ids": source.gene_ids and tuple(source.gene_ids[at] for at in rows),
        "transcripts": None if source.transcripts is None else source.transcripts[rows],
        "named": source.named,
    }
    places[rows] = np.arange(len(rows))
    chosen = places[like.chosen]
    if not (chosen >= 0).any():
        raise InputError("none of the chosen genes is in every matrix")
    whole = survey(replace(matrix_source("", matrix, True), **described, **changes), whole=True)  # type: ignore[arg-type]
    return whole.take(chosen[chosen >= 0])
