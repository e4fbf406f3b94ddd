"""Accumulators: the answer so far to each kind of question, and the bound that it gives."""
