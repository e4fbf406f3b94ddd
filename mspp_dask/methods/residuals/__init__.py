"""Exact search among the Pearson residuals of sparse counts, which never makes a row dense.

A row of residuals is a sparse row of spikes plus a baseline, and a few axes span nearly all
baselines (see `spaces/residuals/kernels.py`). So the product of two rows is that of their spikes,
corrected by their coordinates on those axes. The spikes are multiplied in float32, at the cost of
the sparser row's counts.

Bound: no pair is missed. Each row has a bound on what the axes leave of its baseline and on the
rounding, and every pair that might be in the answer within those bounds is scored exactly.
"""
