"""Exact samples for the fits' benchmarks. They share no code with the product."""

import numpy as np


def log_uniform(rng, low, high, shape):
    return np.exp(rng.uniform(np.log(low), np.log(high), shape))


def _births(rng, a, b, spans):
    """For each molecule that a cell made in bursts within its span before now: the cell, and the age."""
    owners = np.repeat(np.arange(len(spans)), rng.poisson(a * spans))
    sizes = rng.geometric(1 / (1 + b), len(owners)) - 1
    return np.repeat(owners, sizes), np.repeat(rng.random(len(owners)) * spans[owners], sizes)


def bursty_spliced(rng, a, b, beta, cells):
    """Unspliced and spliced counts in the stationary state, with decay 1."""
    owners, ages = _births(rng, a, b, np.full(cells, 20 * max(1, 1 / beta)))
    splicing, life = rng.exponential(1 / beta, len(ages)), rng.exponential(1, len(ages))
    kinds = ages < splicing, (ages >= splicing) & (ages < splicing + life)
    return np.array([np.bincount(owners[kind], minlength=cells) for kind in kinds])


def bursty_labelled(rng, a, b, v, times):
    """New and old counts, after each cell's time of labelling."""
    owners, ages = _births(rng, a, b, times + 20 / v)
    alive, is_new = ages < rng.exponential(1 / v, len(ages)), ages < times[owners]
    return np.array([np.bincount(owners[alive & kind], minlength=len(times)) for kind in (is_new, ~is_new)])


def telegraph_course(rng, k_on, k_off, k_syn, v, times):
    """Counts at each cell's time, from off and no molecules. Given the promoter's path they are Poisson."""
    now, means = np.zeros(len(times)), np.zeros(len(times))
    while (now < times).any():
        opens = np.minimum(now + rng.exponential(1 / k_on, len(times)), times)
        now = np.minimum(opens + rng.exponential(1 / k_off, len(times)), times)
        means += k_syn / v * (np.exp(v * (now - times)) - np.exp(v * (opens - times)))
    return rng.poisson(means)
