"""Which methods search the pairs of complete points, and in which order."""

from dataclasses import replace

import numpy as np

from mspp_dask.engine.answers import Top
from mspp_dask.engine.course import Course
from mspp_dask.engine.hashing import Hashing
from mspp_dask.engine.plan import Plan
from mspp_dask.stages.encoders import Bits, OneHot, Sketch

# The paper's settings for its microarrays. It gives no r; at this one its recall levels off.
PAPER_LEVELS, PAPER_BITS, PAPER_ROUNDS, PAPER_QUEUE = 10, 20, 5, 10**6


def follow_paper(course: Course, encoder: OneHot) -> None:
    settings = course.planner.settings
    bits, rounds = settings.bits or PAPER_BITS, settings.rounds or PAPER_ROUNDS
    size = settings.queue_size or max(PAPER_QUEUE, settings.top or 0)
    Hashing(course, encoder).fixed(bits, rounds, size)
    course.method, course.missed = "paper", None
    course.plan = {"levels": encoder.levels, "bits": bits, "rounds": rounds, "queue_size": size}


def steer(course: Course, encoder: Bits | Sketch, scouting: Plan | None, radius: float) -> None:
    """Search within `radius`, or within a smaller one that the sample or some scouts suggest."""
    answer, planner, hashing = course.answer, course.planner, None
    if isinstance(answer, Top) and (hoped := planner.hoped_radius) < radius:
        answer.hope = answer.measure.cost_at(hoped)
        hoped = float(answer.measure.radius(answer.hope))
        _follow(course, planner.best(planner.guess_radius(hoped), 1, encoder), hoped)
        answer.hope = np.inf
        if (radius := course.journal.wave(answer.radius)) > hoped:
            # The sample is not to be trusted. So many pairs are asked for that all can be compared.
            _follow(course, planner.best(min(radius, 2 * hoped), 2, informed=True), radius)
        return
    plan = planner.best(planner.guess_radius(radius), 1, encoder)
    if scouting is not None and radius == np.inf and planner.worth_scouting(plan):
        assert isinstance(encoder, Bits)
        # The code may be dropped for what it finds, so it shares the miss with the next one.
        course.planner = planner = replace(planner, miss=planner.miss / 2)
        hashing = Hashing(course, encoder)
        radius = hashing.scout(scouting, plan)
        plan = planner.best(planner.guess_radius(radius), 1, encoder)
    _follow(course, plan, radius, hashing)


def _follow(course: Course, plan: Plan, radius: float, scouts: Hashing | None = None) -> None:
    if plan.method == "exact":
        if (change := course.exact(plan, may_change=True)) is None:
            return
        plan, radius = change
    if scouts is not None and scouts.code != plan.encoder:
        scouts = None
    if plan.method == "exact":
        course.exact(plan, may_change=False)
    elif plan.method == "scan":
        course.scan(plan, course.planner.miss / (2 if scouts else 1), radius)
    else:
        assert isinstance(plan.encoder, Bits)
        (scouts or Hashing(course, plan.encoder)).finish(plan, radius)
