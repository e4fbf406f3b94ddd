# A folder of results for each night. With state, a night's work is only what is new.
command: pairs
input: ../points.zarr
output: ../results/{date}/pairs.parquet
html: ../results/{date}/pairs.html
metric: cosine
top: 1000
state: ../state/nightly
