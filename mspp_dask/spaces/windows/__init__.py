"""The sliding windows of a time series, as dense rows that share their values."""
