"""Numba kernels for sequences: arrays in, arrays out.

A query's *total* against a text is the numerator of the paper's equation (4): the summed lengths
of the query's substrings that occur in the text.
"""
