# The best pairs, on two worker processes of this machine.
# Paths are relative to this file. `mspp demo --store points.zarr` makes an input to try it on.
command: pairs
input: ../points.zarr
output: ../results/pairs.csv
html: ../results/pairs.html
metric: euclidean
top: 100
workers: 2
