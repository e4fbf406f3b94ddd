"""Inputs as chunked, named matrices, and writers for results."""
