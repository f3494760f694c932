"""How much work each part of the default learner gets, and how much variety is invented for it."""

import math
from typing import Literal, NamedTuple

from gradet.learn.data.examples import MANY
from gradet.model.effort import WELL_TAUGHT

Effort = Literal["best", "fast"]


class StageGoal(NamedTuple):
    """A stage to learn: its new arrangements, and the share of all windows left after it, small and large."""

    arrangements: int
    strict: float
    lenient: float


_STAGE_GOALS = (
    StageGoal(arrangements=32, strict=0.06, lenient=0.3),
    StageGoal(arrangements=40, strict=0.015, lenient=0.15),
    StageGoal(arrangements=80, strict=0.005, lenient=0.08),
    StageGoal(arrangements=160, strict=0.0016, lenient=0.04),
)


class NetBudget(NamedTuple):
    patches: int  # to train on
    frozen: int  # so many first layers stay as the base has them
    rounds: int  # of mining
    passed: float = 1.0  # the share of its false alarms that it passes on
    wider: float = 0.0  # context that it sees beyond the base's
    slack: float = 0.0  # of overlap by which its box may fall short, since a later net can still frame the object


class _Hurry(NamedTuple):
    share: float  # of a net's usual patches
    frozen: int
    rounds: int


_HURRIES = (
    _Hurry(share=0.35, frozen=0, rounds=1),
    _Hurry(share=0.25, frozen=2, rounds=2),
    _Hurry(share=0.18, frozen=3, rounds=5),
)


class Budget(NamedTuple):
    shape_spread: float  # of the log of width over height, either way, within one cell of the sieve
    windows: int  # of each kind, for a stage of the sieve
    draws: int  # from those, for one arrangement
    goals: tuple[StageGoal, ...]
    mined_pixels: float  # in one round
    mined_size: float  # the later nets' false alarms are mined from this size up, if the model's own is larger
    nets: tuple[NetBudget, ...]
    objects: int  # in each shard of 32 patches; the rest is background
    rate: float  # of learning
    sure: float  # log-odds that a net is hardly ever wrong about
    prior: float  # how far to rely on sizes; a well-taught net needs no such help
    memory: float  # few examples make each net erratic, so their verdicts are averaged
    swapped: float  # share of objects that get other surroundings
    hidden: float  # share that are partly covered
    crowded: float  # share that stand among others of their class
    masked: float  # share whose lower half is covered
    cut: float  # share that the picture's edge cuts deeply
    negated: float  # share whose light and dark are swapped
    cast: float  # share that are in strongly coloured light
    defocused: float  # share that are out of focus
    sighted: float  # share that are shown in a box that a search gave, and not in a jittered one
    pose_weight: float  # of a box's errors, against 1 for the classes'
    near_misses: int  # boxes around the objects to add to the background, where mining finds too few
    distortion: float  # extra stretch, for the views that the examples lack

    def shortened(self, share: float) -> Budget:
        """The nets train for this share of their time."""
        nets = (n._replace(patches=int(n.patches * share), rounds=math.ceil(n.rounds * share)) for n in self.nets)
        return self._replace(nets=tuple(nets))


def budget_for(examples: int, classes: int, effort: Effort = "best") -> Budget:
    """The budget grows, and invented variety shrinks, from ten examples of a class to 50,000."""
    plenty = min(max(math.log(examples / classes / 10) / math.log(5000), 0), 1)
    abundance = max(2 * plenty - 1, 0)  # from 700 examples up, there are enough to tell an object by half of it

    def between(few: float, many: float) -> float:
        return few * (many / few) ** plenty

    def growing(few: float, many: float) -> int:
        """The base does most of the work at first, so time grows slowly until there is much more to learn."""
        return int(few * (many / few) ** plenty**1.4)

    scarce = int(plenty < 0.2)  # so few examples would only spoil the base's first layers
    several = min(classes, 4)  # classes that share the nets get more time
    length = between(1, 2.4) * (1 + math.log2(classes) / 8)
    budget = Budget(
        shape_spread=between(0.55, 0.4),
        windows=growing(6000, 150_000),
        draws=growing(500, 12_000),
        goals=tuple(g._replace(arrangements=8 * round(g.arrangements * length / 8)) for g in _STAGE_GOALS),
        mined_pixels=growing(1e7 * several**0.5, 2e9),
        mined_size=24 - 4 * abundance,
        nets=(
            NetBudget(
                patches=growing(14e3 * several**0.9, 8e6),
                frozen=0,
                rounds=1,
                passed=between(0.18, 0.17),
                slack=0.2 * abundance,
            ),
            NetBudget(
                patches=growing(19e3 * several**0.9, 10e6),
                frozen=scarce,
                rounds=2,
                passed=between(0.16, 0.27),
                slack=0.15 * abundance,
            ),
            NetBudget(
                patches=int(growing(45e3 * several**0.9, 17e6) * (1 - 0.3 * abundance)),  # sightings teach faster
                frozen=2 * scarce,
                rounds=4 + int(abundance),
                wider=0.25 * abundance,
            ),
        ),
        objects=12 + round(4 * abundance),
        rate=between(0.01, 0.025),
        sure=between(30, WELL_TAUGHT),
        prior=1 - plenty,
        memory=between(0.5, 0.2),
        swapped=between(0.3, 0.1),
        hidden=0.15,
        crowded=0.25 * max(1 - 2 * plenty, 0) * (examples < MANY),
        masked=0.03 * abundance,
        cut=0.1 * abundance,
        negated=0.06 * max(1 - 4 * plenty, 0),
        cast=0.04 * abundance,
        defocused=0.04 * abundance,
        sighted=0.8 * min(2 * abundance, 1) * (examples >= MANY),
        pose_weight=0.2 + 0.25 * abundance,
        near_misses=3000 * (examples < MANY),
        distortion=between(0.1, 0.01),
    )
    return _hurried(budget, several) if effort == "fast" else budget


def _hurried(budget: Budget, several: int) -> Budget:
    """A shorter sieve, and only the last layers of the larger nets, which need longer to tell classes apart."""
    nets = (
        net._replace(patches=int(net.patches * hurry.share * several**0.5), frozen=hurry.frozen, rounds=hurry.rounds)
        for net, hurry in zip(budget.nets, _HURRIES, strict=True)
    )
    goals = tuple(goal._replace(arrangements=8 * round(goal.arrangements / 16)) for goal in budget.goals)
    return budget._replace(
        windows=budget.windows // 2, goals=goals, mined_pixels=budget.mined_pixels / 3, nets=tuple(nets)
    )
