"""Points that are computed together, because they differ in depth alone."""

import dataclasses
import math
from collections.abc import Collection
from typing import Any, NamedTuple

from funcspace.sweeps.answers import QUESTIONS, Answer, Question
from funcspace.sweeps.points import BUDGET, Point, name_of, without

# Each depth of a Gaussian network is sampled apart, at far more than the cost of the kernel that
# the depths share. So they go in several jobs, which can run side by side.
MAX_PARTS = 8
MIN_PART = 4


class Target(NamedTuple):
    name: str
    about: dict[str, Any]
    depth: int


@dataclasses.dataclass(frozen=True)
class Job:
    """One call of a question, which answers some points.

    Attributes:
        family: Names the points that can have blocks in common.
    """

    question: str
    machine: Any
    arguments: dict[str, Any]
    tables: dict[str, Any]
    seed: int | None
    family: str
    points: list[Target]

    @property
    def rows(self) -> int:
        rows = self.tables.get("x", ())
        return len(rows) if hasattr(rows, "__len__") else 0

    def answers(self, threads: int) -> list[Answer]:
        question, keywords = QUESTIONS[self.question], self.arguments | self.tables
        views = {name: keywords.pop(name) for name in question.views if name in keywords}
        keywords["threads"] = threads
        if self.seed is not None:
            keywords["rng"] = self.seed
        if "depths" in question.parameters:
            depths = [point.depth for point in self.points]
            found = question.function(self.machine.at_depth(max(depths)), depths=depths, **keywords)
        else:
            machine = [self.machine] if self.question == "rank" else self.machine
            found = [question.function(machine, **keywords)]
        return [question.summary(one, **views) for one in found]

    def halves(self) -> list["Job"]:
        middle = len(self.points) // 2
        parts = self.points[:middle], self.points[middle:]
        return [dataclasses.replace(self, points=part) for part in parts]


def family_of(question: Question, point: Point) -> str:
    return _group(question, without(point.about, "arguments", (*BUDGET, *question.views)))[:16]


def jobs_for(question: Question, points: list[Point], known: Collection[str]) -> list[Job]:
    """Return jobs for the points that are not known. A resumed run gets the same ones again."""
    groups: dict[str, dict[int, Point]] = {}
    for point in points:
        if not point.failure:
            groups.setdefault(_group(question, point.about), {})[point.machine.depth] = point
    jobs = []
    for group in groups.values():
        members = [group[depth] for depth in sorted(group)]
        first, size = members[0], len(members)
        if first.about["seed"] is not None and getattr(members[-1].machine, "is_gaussian", False):
            size = max(MIN_PART, math.ceil(size / MAX_PARTS))
        for start in range(0, len(members), size):
            part = [p for p in members[start : start + size] if p.name not in known]
            if part:
                targets = [Target(p.name, p.about, p.machine.depth) for p in part]
                call = first.machine, first.arguments, first.tables, first.about["seed"]
                jobs.append(Job(question.name, *call, family_of(question, first), targets))
    return jobs


def _group(question: Question, about: dict[str, Any]) -> str:
    return name_of(without(about, "machine", ["depth"] * ("depths" in question.parameters)))
