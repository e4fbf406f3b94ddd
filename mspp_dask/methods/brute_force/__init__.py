"""Exact search that scores every pair. It serves the spaces that no other method can search.

Bound: no pair is missed.
"""
