"""Searches that compare one window at a time with a whole series, by FFT as in Mueen's MASS.

The distances of one window to all others are its *distance profile*. `bounds.py` bounds it from
below, and only the windows that the bound cannot rule out are scored. `matches.py` and
`discords.py` build on that. They answer other questions than the planner's, and have no row there.

Bound: nothing is missed. A window is rejected only beyond a bound on the FFT's rounding.
"""
