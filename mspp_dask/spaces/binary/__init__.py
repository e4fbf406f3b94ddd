"""Rows of bits, under the Jaccard index and the Hamming distance."""
