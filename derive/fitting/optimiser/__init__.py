"""Maximising a gene's likelihood, compiled once for all models.

`space` says what is searched, `tape` turns a point into the law's parameters, and `likelihood` evaluates it.
`trust_region` finds a local maximum; `multistart`, `limits`, `profiles` and `ties` are built on it.
`zinb_root` is a shortcut.

Arrays are copied in loops here, for Numba takes seconds to compile an assignment to a slice.
"""
