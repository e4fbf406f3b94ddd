"""Vector loops that bound the radius of pairs of rows with missing values.

A stored row has -0.0 for a missing value, which adds nothing to a sum and yet can be told from 0.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mspp_dask.simd.jit import intrinsic
from mspp_dask.simd.scalars import fetch
from mspp_dask.simd.vectors import F32, I32, I64, LANES, LEAF, ROUNDING, Vectors

MISSING = 2**31  # The bits of -0.0.
# The totals of a stored row. It is x = centre + u, and each lost sum has the place of its total.
SUM, SQUARES, SPREAD, COUNT = range(4)  # The sums of x, x² and u², and the number of values.
NORM, ERROR = 4, 5  # The norms of u, and of what rounding u to 7 bits changes.
# A value that the row repeats has so many OTHERS beside it. On more attributes than that, the row
# is either constant or has centred squares of at least FLOOR. Ranking it anew without one attribute
# moves it by at most SHIFT.
OTHERS, FLOOR, SHIFT = 6, 7, 8
TOTALS = 9
AHEAD = 12  # Values are fetched so many places ahead in a list of missing positions.
PLANE = LEAF * LEAF  # Each kind of lost sum has one value for every pair of two leaves.


class Floats:
    """A vector of float32 with arithmetic operators, so that a formula reads as one."""

    def __init__(self, v: Vectors, value: Any) -> None:
        value = F32(value) if isinstance(value, int | float) else value
        self.v, self.value = v, v.splat(value) if value.type == F32 else value

    def _of(self, other: Any) -> Any:
        return (other if isinstance(other, Floats) else Floats(self.v, other)).value

    def _apply(self, name: str, other: Any) -> "Floats":
        operation = getattr(self.v.builder, name)
        return Floats(self.v, operation(self.value, self._of(other), flags=["contract"]))

    def __add__(self, other: Any) -> "Floats":
        return self._apply("fadd", other)

    def __sub__(self, other: Any) -> "Floats":
        return self._apply("fsub", other)

    def __mul__(self, other: Any) -> "Floats":
        return self._apply("fmul", other)

    def __truediv__(self, other: Any) -> "Floats":
        return self._apply("fdiv", other)

    def __abs__(self) -> "Floats":
        return Floats(self.v, self.v.call("fabs", self.value))

    def __lt__(self, other: Any) -> Any:
        return self.v.builder.fcmp_ordered("<", self.value, self._of(other))

    def root(self) -> "Floats":
        return Floats(self.v, self.v.call("sqrt", self.value))

    def unless(self, condition: Any, other: Any) -> "Floats":
        return Floats(self.v, self.v.builder.select(condition, self._of(other), self.value))


def _sum_adder(counts: bool) -> Any:
    @intrinsic
    def lost_sums(
        typing: Any, points: Any, leaf: Any, lacking: Any, start: Any, stop: Any, centre: Any,
        has_centre: Any, out: Any, place: Any,
    ) -> Any:  # fmt: skip
        """Sum the values of each point of a leaf at the positions `lacking[start:stop]`.

        Kind k of sum for point c goes to `out[place + k * PLANE + c]`. Without a centre SPREAD is
        left out, since it equals SQUARES. COUNT is written only by the variant that counts.
        """

        def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
            # As wide as the registers allow, with and without a centre.
            narrow, wide = (Vectors(context, b, signature, args, k * LANES) for k in (2, 4))
            points, leaf, lacking, start, stop, centre, has_centre, out, place = wide.args

            def add_up(v: Vectors, column: int, centred: bool) -> None:
                absent = v.splat(I32(-MISSING))

                def advance(step: Any, totals: list[Any]) -> list[Any]:
                    k = b.sext(v.scalar(lacking, start, step), I64)
                    later = b.mul(b.sext(v.scalar(lacking, start, step, AHEAD), I64), I64(LEAF))
                    for line in range(0, v.width, 16):
                        fetch(b, v.at(points, leaf, later, column + line))
                    x = u = Floats(v, v.load(points, leaf, b.mul(k, I64(LEAF)), column))
                    missing = b.icmp_signed("==", b.bitcast(u.value, absent.type), absent)
                    if centred:
                        x = u + Floats(v, v.scalar(centre, k)).unless(missing, 0)
                    terms = x, x * x, u * u, Floats(v, 1).unless(missing, 0)
                    return [(term + total).value for term, total in zip(terms, totals, strict=True)]

                for kind, total in enumerate(v.sums(F32, 4, b.sub(stop, start), advance)):
                    if {SPREAD: centred, COUNT: counts}.get(kind, True):
                        v.store(total, v.at(out, place, kind * PLANE + column))

            with b.if_else(b.trunc(has_centre, ir.IntType(1))) as branches:
                for v, branch in zip((narrow, wide), branches, strict=True):
                    with branch:
                        for column in range(0, LEAF, v.width):
                            add_up(v, column, v is narrow)

        arguments = points, leaf, lacking, start, stop, centre, has_centre, out, place
        return types.void(*arguments), generate

    return lost_sums


lost_sums, lost_sums_and_counts = _sum_adder(False), _sum_adder(True)


@intrinsic
def transpose_columns(typing: Any, source: Any, start: Any, out: Any, place: Any) -> Any:
    """Write LANES columns of a square of LEAF by LEAF values as rows."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
        v = Vectors(context, b, signature, args, LANES)
        source, out = v.at(*v.args[:2]), v.at(*v.args[2:])
        with cgutils.for_range_slice(b, I64(0), I64(LEAF), I64(LANES)) as (row, _):
            first = v.at(source, b.mul(row, I64(LEAF)))
            for k, column in enumerate(
                v.transposed([v.load(first, r * LEAF) for r in range(LANES)])
            ):
                v.store(column, v.at(out, row, k * LEAF))

    return types.void(source, start, out, place), generate


@intrinsic
def all_below(
    typing: Any, left: Any, mine: Any, right: Any, theirs: Any, lost: Any, products: Any,
    place: Any, facts: Any, own: Any, radii: Any,
) -> Any:  # fmt: skip
    """Tell whether one unit row is surely beyond the radius of every point of a leaf.

    This is looser than `add_radii`, whose arguments it takes, but needs no root or division. It
    holds only without a centre. A pair's radius is the larger of `own` and `radii[c]`.
    """

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        v = Vectors(context, b, signature, args, LANES)
        left, right = v.at(*v.args[:2]), v.at(*v.args[2:4])
        lost, products, place, facts, own, radii = v.args[4:]
        width, least, centred, rounding = (Floats(v, v.scalar(facts, k)) for k in range(4))
        drift = (width - least + 16) * (width * (3 * ROUNDING)) / least  # At its largest.
        share, row = centred / least, b.mul(b.add(b.urem(place, I64(LANES)), I64(LANES)), I64(LEAF))
        x = [Floats(v, v.scalar(left, k * LEAF)) for k in range(TOTALS)]
        # Rows have length 1, or less once they have lost values.
        error, factor = x[ERROR] * 1.002 + (drift + rounding) * 2, x[ERROR] + 1.002
        doubtful = I64(0)

        def constant(totals: list[Floats], squares: Floats) -> Any:
            return b.and_(squares + drift < totals[FLOOR], totals[OTHERS] < least)

        for column in range(0, LEAF, LANES):
            y = [Floats(v, v.load(right, column + k * LEAF)) for k in range(TOTALS)]
            sx, xx = (x[k] - v.load(lost, row, k * PLANE + column) for k in (SUM, SQUARES))
            sy, yy = (y[k] - v.load(lost, k * PLANE + column) for k in (SUM, SQUARES))
            product = Floats(v, v.load(products, b.mul(place, I64(LEAF)), column))
            most = abs(product) + abs(sx * sy) * share + y[ERROR] * factor + error
            unscored = b.or_(constant(x, xx), constant(y, yy))
            xx, yy = xx - sx * sx * share - drift, yy - sy * sy * share - drift
            radius = Floats(v, v.load(radii, column))
            radius = radius.unless(radius < own, own)
            wanted = radius * radius * -0.5 + 0.99999
            wanted, xx = (each.unless(each < 0, 0) for each in (wanted, xx))
            rejected = b.or_(unscored, most * most < wanted * wanted * xx * yy)
            doubtful = b.or_(doubtful, v.bits(b.not_(rejected)))
        return b.icmp_unsigned("==", doubtful, I64(0))

    arguments = left, mine, right, theirs, lost, products, place, facts, own, radii
    return types.boolean(*arguments), generate


def _radius_adder(unit: bool, ranked: bool) -> Any:
    @intrinsic
    def add_radii(
        typing: Any, left: Any, mine: Any, right: Any, theirs: Any, lost: Any, spread: Any,
        products: Any, place: Any, facts: Any, out: Any,
    ) -> Any:  # fmt: skip
        """Add the weighted squared radii of one point and a leaf to `out`, and their error bounds.

        The totals start at `left[mine]` and `right[theirs]`. Row 0 of `lost[kind]` has what the
        leaf's points lose of them, and row `LANES + place % LANES` what the one point loses. The
        sum of u² is of the kind `spread`. Row `place` of `products` and `out` is that point's.
        A pair without a score gets an error bound of minus infinity.
        """

        def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
            v = Vectors(context, b, signature, args, LANES)
            left, right, (lost, spread) = v.at(*v.args[:2]), v.at(*v.args[2:4]), v.args[4:6]
            products, place, facts, out = v.args[6:]
            width, least, centred, rounding, weight = (
                Floats(v, v.scalar(facts, k)) for k in range(5)
            )
            root_width = width.root()
            own = b.mul(b.add(b.urem(place, I64(LANES)), I64(LANES)), I64(LEAF))
            x = [Floats(v, v.scalar(left, k * LEAF)) for k in range(TOTALS)]
            with cgutils.for_range_slice(b, I64(0), I64(LEAF), I64(v.width)) as (column, _):
                y = [Floats(v, v.load(right, column, k * LEAF)) for k in range(TOTALS)]
                at = b.add(b.mul(place, I64(LEAF)), column)

                def shared(kind: int) -> tuple[Floats, Floats]:
                    plane = b.mul(spread if kind == SPREAD else I64(kind), I64(PLANE))
                    losses = v.at(lost, plane, column)
                    return x[kind] - v.load(losses, own), y[kind] - v.load(losses)

                count, (uu, vv) = shared(COUNT)[1], shared(SPREAD)
                inverse = Floats(v, 1) / count
                # The relative error of a total less its lost sum, also after centring.
                drift = (width - count + 16) * (width * (3 * ROUNDING)) * inverse
                square = uu + vv - Floats(v, v.load(products, at)) * 2
                error = (x[ERROR] * 2) * (y[NORM] + y[ERROR]) + (x[NORM] * 2) * y[ERROR]
                error += (drift + rounding) * (x[SPREAD] + y[SPREAD])
                unscored = count < least
                if unit:
                    (sx, sy), squares = shared(SUM), shared(SQUARES)
                    share, doubts, norms = centred * inverse, [], []
                    for totals, total, own_squares in zip((x, y), (sx, sy), squares, strict=True):
                        doubts.append(drift * totals[SQUARES])
                        most = abs(own_squares - total * total * share) + doubts[-1]
                        constant = b.and_(most < totals[FLOOR], totals[OTHERS] < count)
                        unscored = b.or_(unscored, constant)
                        norms.append(most.root())
                    (n, m), means = norms, abs(sx - sy) * share
                    scale, apart = Floats(v, 1) / (n * m), abs(n - m)
                    # The norms are too large by at most `excess` in all, and their product by
                    # at most the share `loose`.
                    excess = (doubts[0] * m + doubts[1] * n) * scale * 2
                    loose = excess * (n + m) * scale
                    square = (square - abs(sx - sy) * means - apart * apart) * scale
                    error = (error + excess * (apart + means * root_width + excess) * 2) * scale
                    error += loose * (error + abs(square)) * 2
                    if ranked:
                        turn = Floats(v, 0)
                        for totals, other in ((x, m), (y, n)):
                            sine = (totals[COUNT] - count) * totals[SHIFT] * other * scale
                            sine *= loose * 2 + 1
                            turn += sine * (sine * sine + 1)  # No less than the angle.
                        sine = (abs(square * (square * -0.25 + 1)) + error).root()
                        error += turn * (sine * 2 + turn)
                    unknown = b.not_(loose < 0.5)
                    square, error = square.unless(unknown, 2), error.unless(unknown, 3)
                else:
                    square, error = square * width * inverse, (error + 1e-34) * width * inverse
                square = square.unless(unscored, 0) * weight
                error = (error * abs(weight)).unless(unscored, -float("inf"))
                for plane, term in enumerate([square, error]):
                    target = v.at(out, at, plane * PLANE)
                    v.store((term + v.load(target)).value, target)

        arguments = left, mine, right, theirs, lost, spread, products, place, facts, out
        return types.void(*arguments), generate

    return add_radii


add_distances = _radius_adder(unit=False, ranked=False)
add_unit_radii = _radius_adder(unit=True, ranked=False)
add_rank_radii = _radius_adder(unit=True, ranked=True)


@intrinsic
def mark_within(
    typing: Any, sums: Any, start: Any, absolute: Any, own: Any, radii: Any, marks: Any
) -> Any:
    """Set bit c of `marks[0]` if a pair may be within the radius `own` or `radii[c]`.

    Its squared radius is `sums[start + c]`, which is replaced by a lower bound on that.
    """

    def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
        v = Vectors(context, b, signature, args, LANES)
        sums, (absolute, own, radii, marks) = v.at(*v.args[:2]), v.args[2:]
        four = Floats(v, b.select(b.trunc(absolute, ir.IntType(1)), F32(4), F32(float("inf"))))
        for column in range(0, LEAF, LANES):
            square, radius = Floats(v, v.load(sums, column)), Floats(v, v.load(radii, column))
            negated = four - square
            lower = square.unless(negated < square, negated) - v.load(sums, PLANE + column)
            v.store(lower.value, v.at(sums, column))
            radius = radius.unless(radius < own, own)
            v.mark(b.not_(radius * radius < lower), marks, column)

    return types.void(sums, start, absolute, own, radii, marks), generate
