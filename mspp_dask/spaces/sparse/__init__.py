"""Sparse rows, whose time and memory follow the non-zero values and not the number of columns."""
