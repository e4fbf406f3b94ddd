"""Numba kernels for sequences. They take arrays and return arrays.

The *total* of a query against a text is the numerator of the score: the summed lengths of the
query's substrings that occur in the text. An *entry* is a distinct item of an indexed collection.
"""
