"""Contextual similarity of sequences."""
