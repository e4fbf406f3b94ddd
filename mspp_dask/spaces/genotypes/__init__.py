"""Genotypes as planes of bits, for linkage between variants that are near each other."""
