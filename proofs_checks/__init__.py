"""Executable checks of the paper's theorems and examples. Run `python -m proofs_checks`.

To add a result, add a module with a `checks()` function that yields `Check`s.
"""
