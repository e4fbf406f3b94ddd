"""Dense rows under Euclidean distance, cosine, Pearson and Spearman correlation."""
