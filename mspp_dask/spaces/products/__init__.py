"""Dense rows under the inner product."""
