"""One reader for each file format. `inputs.FORMATS` maps suffixes to them."""
