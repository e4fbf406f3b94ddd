"""The sliding windows of a time series, as dense rows that share their values.

A row is the window of each channel in turn, either raw or z-normalised on its own, and the score
is the Euclidean distance of two rows. A constant window is z-normalised to zeros.
"""
