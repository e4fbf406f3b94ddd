"""The applications on time series: motifs, the matrix profile, discords and matches."""
