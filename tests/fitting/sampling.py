"""Exact samples that share no code with the product."""

import numpy as np


def burst_ages(rng, a, b, span, cells):
    """For each molecule made within `span` before now: its cell and its age."""
    span = np.broadcast_to(span, cells)
    owners = np.repeat(np.arange(cells), rng.poisson(a * span))
    sizes = rng.geometric(1 / (1 + b), len(owners)) - 1
    return np.repeat(owners, sizes), np.repeat(rng.random(len(owners)) * span[owners], sizes)


def spliced(rng, a, b, beta, cells):
    """Unspliced and spliced counts in the stationary state, with decay 1."""
    owners, ages = burst_ages(rng, a, b, 20 * max(1, 1 / beta), cells)
    splicing, life = rng.exponential(1 / beta, len(ages)), rng.exponential(1, len(ages))
    kinds = ages < splicing, (ages >= splicing) & (ages < splicing + life)
    return np.array([np.bincount(owners[kind], minlength=cells) for kind in kinds])


def labelled(rng, a, b, v, times):
    """New and old counts of a bursty gene."""
    owners, ages = burst_ages(rng, a, b, times + 20 / v, len(times))
    alive, is_new = ages < rng.exponential(1 / v, len(ages)), ages < times[owners]
    return np.array([np.bincount(owners[alive & kind], minlength=len(times)) for kind in (is_new, ~is_new)])
