"""The state that the first pass gives each row. Those up to INCOMPLETE take part in a search."""

(
    COMPLETE,
    INCOMPLETE,  # Some values are missing.
    FLAT,  # It has no direction, and so no angle or correlation with another row.
    EMPTY,  # It has too few values to be scored.
    INFINITE,
    FEW_NONZERO,
    RARE,  # Its minor allele frequency is too low.
    REPEATED,  # It equals an earlier row, which stands for it.
    SKIPPED,  # Some values are missing, and the settings leave such rows out.
    EXCLUDED,  # The caller has left it out.
    NOT_GENOTYPES,
    NEGATIVE,
    NOT_BITS,
    UNSCORABLE,  # Some values are missing, and the metric has no score on the others alone.
) = range(14)
