"""Finds the matrix in a table of cells, whether they come from text or from a spreadsheet."""
