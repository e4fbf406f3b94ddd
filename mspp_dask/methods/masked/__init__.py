"""Exact search among the pairs in which a dense row has missing values.

A pair is scored on the attributes that both rows have. With zeros for the missing values, one
product gives the sum of xy over those attributes. Every other sum that the score needs is a row's
own total, less its values at the few positions that the other row lacks. Where the pilot shows that
it is precise enough, the product is taken on values that are rounded to 7 bits.

Rows are stored as their differences u and v from a common centre, so that rounding errors do not
grow with the columns' offsets. On the shared attributes, let W be the squared norm of u - v, and
let n and m be the norms of the two rows, all after centring for a correlation. The squared radius
is then 2 (1 - r) = (W - (n - m)²) / (n m).

Bound: no pair is missed. A pair is rejected only beyond a bound on the rounding of those sums and,
for Spearman's correlation, on how far ranking the shared attributes anew can turn either row.
"""
