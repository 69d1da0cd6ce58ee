"""A whole experiment: molecules from any model, then lysis, capture and one multinomial of reads for each cell."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Unpack

import numpy as np
from numpy.typing import ArrayLike

from derive.counts import write_csv
from derive.counts.storage import spans
from derive.counts.writing import annotated, beside, is_h5ad, write_h5ad, write_matrix
from derive.errors import InputError, Unsupported
from derive.runtime.threads import in_threads
from derive.sequencing.ladder import LadderSource, read_ladder

if TYPE_CHECKING:
    from anndata import AnnData

    from derive.model.reading import ModelSource
    from derive.model.request import SchemeOptions

MAX_ENTRIES = 250_000_000
COMPANIONS = ("true", "cdna", "cells", "genes")
_BLOCK_ENTRIES = 1 << 21
_LARGEST = np.iinfo(np.int32).max


@dataclass(frozen=True, eq=False)
class Experiment:
    """The matrices are cells x genes, with the spike-ins last. With several channels they are sums over those."""

    cells: tuple[str, ...]
    genes: tuple[str, ...]
    reads: np.ndarray
    cdna: np.ndarray  # what UMIs would count, were every molecule read
    true: np.ndarray  # molecules in the cell, or added to it
    per_cell: dict[str, np.ndarray]  # alpha, beta, theta, gamma, true_total and any time
    per_gene: dict[str, np.ndarray]  # spike_in and the model's parameters
    layers: dict[str, np.ndarray] = field(default_factory=dict)  # the reads of each channel, if there are several

    @property
    def spike_in(self) -> np.ndarray:
        return self.per_gene["spike_in"]

    def to_anndata(self) -> "AnnData":
        data = annotated(self.reads, self.cells, self.genes, self.per_cell, self.per_gene)
        data.layers.update({"true": self.true, "cdna": self.cdna, **self.layers})
        return data

    def write(self, path: str | os.PathLike[str]) -> list[str]:
        """Write h5ad, or a table of reads with genes in rows and the truth in files beside it; name the files."""
        if is_h5ad(path):
            write_h5ad(path, self.to_anndata())
            return [str(path)]
        true, cdna, cells, genes = (beside(path, word) for word in COMPANIONS)
        layers = {beside(path, name): matrix for name, matrix in self.layers.items()}
        for file, matrix in ((path, self.reads), (true, self.true), (cdna, self.cdna), *layers.items()):
            write_matrix(file, (("gene", self.genes),), self.cells, matrix.T)
        write_csv(cells, {"cell": self.cells, **self.per_cell})
        write_csv(genes, {"gene": self.genes, **self.per_gene})
        return list(map(str, (path, true, cdna, cells, genes, *layers)))


def layer_names(channels: Sequence[str]) -> list[str]:
    """One for each of several channels. Each is also a word in a file's name, so it keeps clear of the others."""
    names: list[str] = []
    for name in channels if len(channels) > 1 else ():
        while name.casefold() in (*COMPANIONS, *map(str.casefold, names)):
            name += "_"
        names.append(name)
    return names


def simulate_experiment(
    model: "ModelSource | ModuleType",
    *,
    cells: int,
    genes: int | None = None,
    values: Mapping[str, ArrayLike] | None = None,
    time: ArrayLike | None = None,
    alpha: ArrayLike = 1.0,
    beta: ArrayLike = 1.0,
    theta: ArrayLike = 0.25,
    gamma: ArrayLike = 4.0,
    ladder: "LadderSource | None" = None,
    rng: int | np.random.Generator | None = None,
    **options: Unpack["SchemeOptions"],
) -> Experiment:
    """Simulate the reads of independent genes that follow `model`, which may be a generated module.

    Each of `values` is one number or one for each gene. Each of these is one number or one for each cell: `alpha` and
    `beta`, the shares of a cell's RNA and of the spike-ins that outlast lysis; `theta`, the share that becomes cDNA;
    `gamma`, the reads for each cDNA; `time`, since the model's start, in place of its stationary state.

    >>> simulate_experiment("bursty", cells=5, values={"a": [0.5, 2, 8], "b": 4, "v": 1}, rng=0).reads.shape
    (5, 3)
    """
    # Imported here, for a conversion needs no SymPy.
    from derive.codegen import load_module
    from derive.model.request import ModelRequest
    from derive.runtime.compiled_law import CompiledLaw
    from derive.simulation.running import as_input_errors, model_with_numbers

    parameters: Mapping[str, ArrayLike]
    if isinstance(model, ModuleType):
        if any(options.values()):
            raise InputError("a generated module takes `values`, and no other option of a model")
        module, parameters = model, dict(values or {})
    else:
        chosen, parameters = model_with_numbers(ModelRequest.of(model, **options), values or {})
        module = load_module(chosen)
    with as_input_errors():
        law = CompiledLaw.of(module)
    if genes is None:
        genes = max(map(np.size, parameters.values()), default=1)
    spikes = None if ladder is None else read_ladder(ladder)
    spike_names = spikes.names if spikes else ()
    channels = len(law.channels)
    check_size(genes * channels, cells)
    parameters = {name: _broadcast(name, given, genes, "gene") for name, given in parameters.items()}
    given_rates = {"alpha": alpha, "beta": beta, "theta": theta, "gamma": gamma}
    rates = {name: _broadcast(name, given, cells, "cell") for name, given in given_rates.items()}
    for name, rate in rates.items():
        if (rate < 0).any() or (name != "gamma" and (rate > 1).any()):
            raise InputError(f"{name} must be {'from 0 up' if name == 'gamma' else 'a share, from 0 to 1'}")
    generator = np.random.default_rng(rng)
    times = None if time is None else _broadcast("time", time, cells, "cell")
    own = genes * channels  # each channel's genes stand side by side, for they share the cell's reads
    true = np.empty((cells, own + len(spike_names)), np.int32)
    with as_input_errors():
        for start, stop in spans(np.full(genes, cells), _BLOCK_ENTRIES):
            block = {name: given[start:stop, None] for name, given in parameters.items()}
            block |= {} if times is None else {law.keyword("time"): times}
            draws = law.rvs(size=(stop - start, cells), rng=generator, **block)
            for first, drawn in zip(range(0, own, genes), draws if channels > 1 else [draws], strict=True):
                true[:, first + start : first + stop] = _as_int32(drawn).T
    if spikes:  # a fraction of a molecule is the probability of one more
        true[:, own:] = _as_int32(np.floor(spikes.molecules + generator.random((cells, len(spike_names)))))
    cdna, reads = _sequence(true, own, rates, generator)
    layers = {
        name: np.pad(reads[:, first : first + genes], ((0, 0), (0, len(spike_names))))
        for name, first in zip(layer_names(law.channels), range(0, own, genes), strict=False)
    }
    if layers:
        true, cdna, reads = (
            np.hstack([_as_int32(x[:, :own].reshape(cells, channels, genes).sum(axis=1)), x[:, own:]])
            for x in (true, cdna, reads)
        )
    per_gene = {"spike_in": np.arange(true.shape[1]) >= genes}
    for name, given in parameters.items():
        column = f"{name}_" if name in ("gene", "spike_in") else name
        per_gene[column] = np.concatenate([given, np.full(len(spike_names), np.nan)])
    per_cell = {**rates, "true_total": true[:, :genes].sum(axis=1, dtype=np.int64)}
    per_cell |= {} if times is None else {"time": times}
    names = _names("cell", cells), _names("gene", genes) + spike_names
    return Experiment(*names, reads, cdna, true, per_cell, per_gene, layers)


def check_size(genes: int, cells: int) -> None:
    if min(genes, cells) < 1:
        raise InputError("an experiment needs at least one gene and one cell")
    if genes * cells > MAX_ENTRIES:
        raise Unsupported(f"an experiment may have {MAX_ENTRIES:,} genes x cells; simulate the cells in batches")


def log_uniform(ranges: Mapping[str, Sequence[float]], count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """For each name, `count` values spread between its two bounds."""
    return {name: np.clip(low * (high / low) ** rng.random(count), low, high) for name, (low, high) in ranges.items()}


def _broadcast(name: str, given: ArrayLike, count: int, what: str) -> np.ndarray:
    numbers = np.asarray(given, dtype=float)
    if numbers.shape not in ((), (count,)) or not np.isfinite(numbers).all():
        raise InputError(f"{name} must be one finite number, or one for each of the {count} {what}s")
    return np.broadcast_to(numbers, count).copy()


def _as_int32(counts: np.ndarray) -> np.ndarray:
    if counts.max(initial=0) > _LARGEST:
        raise Unsupported(f"a count in an experiment may be at most {_LARGEST:,}")
    return counts.astype(np.int32)


def _names(kind: str, count: int) -> tuple[str, ...]:
    return tuple(f"{kind}_{number}" for number in range(1, count + 1))


def _sequence(
    true: np.ndarray, genes: int, rates: dict[str, np.ndarray], generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The cDNA and the reads. Two binomial losses in a row are one, and only what is present needs a draw."""
    cdna, reads = np.zeros_like(true), np.zeros_like(true)
    own, added = rates["alpha"] * rates["theta"], rates["beta"] * rates["theta"]
    seeds = generator.integers(2**63, size=(len(true), 2))  # one for each cell, so threads change nothing

    def sequence(cells: tuple[int, int]) -> None:
        for cell in range(*cells):
            # Unlike Generator, RandomState gives the same binomial draws in every NumPy version.
            draws = np.random.RandomState(np.random.PCG64(seeds[cell]))
            present = np.flatnonzero(true[cell] > 0)
            cdna[cell, present] = draws.binomial(true[cell, present], np.where(present < genes, own[cell], added[cell]))
            captured = np.flatnonzero(cdna[cell] > 0)
            library = cdna[cell, captured]
            if total := library.sum(dtype=np.int64):
                # Rounded up or down at random, so that the mean is exactly gamma reads for each cDNA.
                depth = _as_int32(np.floor(rates["gamma"][cell] * total + draws.random(1)))[0]
                reads[cell, captured] = draws.multinomial(depth, library / total)

    with in_threads(sequence, list(spans(np.full(len(true), true.shape[1]), _BLOCK_ENTRIES))) as finished:
        list(finished)
    return cdna, reads
