"""Clusters, job files, state and reports."""
