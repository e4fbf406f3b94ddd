"""Sparse counts that are compared by the correlation of their Pearson residuals."""
