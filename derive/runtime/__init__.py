"""The numeric helpers of generated modules. They import only NumPy, Numba, the standard library and each other.

They are copied out as they stand, and `derive.codegen.linking` joins them into one file. So all their imports stand at
the top, and they use no `global`, `nonlocal` or `match` statement.
"""
