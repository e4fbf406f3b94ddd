"""Spaces: how a block of points is held, how a pair is scored, and which bounds exist.

`base.py` has the interface. Each metric names its spaces in `registry.METRICS`.
"""
