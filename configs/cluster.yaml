# Every strongly correlated pair, on a running cluster.
# The workers must see the input at the same path; an s3:// URL does as well.
command: pairs
input: ../points.zarr
output: ../results/correlated.parquet
metric: pearson
threshold: 0.85
scheduler: tcp://127.0.0.1:8786
state: ../state/cluster
