"""All that touches LLVM or Numba's internals: vector lanes, dual numbers, calls by address, and the cache."""
