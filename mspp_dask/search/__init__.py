"""The search itself, which knows no particular space, pair set, question or method.

Start at `search.py`, which sets up a `Problem`, and go on to the loop in `driver.py`.
"""
