"""Learning the stay-or-step rule, for opinions and estimates."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl
from scipy import sparse

from swaylab.analysis.rules.learner import PLACEBO, Learner
from swaylab.analysis.rules.likelihood import Likelihood, Maximum
from swaylab.analysis.rules.steps import FROM, answers_of, points_of, situations_of
from swaylab.analysis.rules.traces import Trace
from swaylab.analysis.section import joined
from swaylab.analysis.stats.estimates import ALPHA, Estimate, holm
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.stay_or_step import CUT, SAME, Movement, likelihood
from swaylab.spec.rules import Opening, StayOrStep

_MOST_ATTRACTORS = 150
_FEWEST_STAYS = 10  # from which to say who stays
_SHOWS_NOISE = 4  # steps of one agent, from which errors in any answers can be told from movement
_THETA = "θ of "
_ALWAYS = 30.0  # the log-odds of one who always moves
_WITHOUT_ATTRACTOR = "no attractor"
# Each parameter's start, bounds, and about how far it must move to matter.
_RANGES = {
    "a": (0.2, -1, 2, 0.5),
    "b": (0.1, 0, 1, 0.5),
    "c": (0.1, 0, 1, 0.5),
    "d": (0.1, 0, 1, 0.5),
    "sigma": (0.1, 0.001, 3, 0.1),
    "tau": (0.2, 0, 5, 1),
    "alpha": (1, -12, 12, 5),
    "beta": (0.3, -5, 10, 3),
    "h": (0.5, -10, 10, 5),
    "rho": (1, 0.001, 6, 3),
    "xi": (0.5, -10, 10, 5),
    "eta": (0.1, 0, 0.99, 1),
}


class StepModel(Likelihood):
    """The rule's likelihood, where δ is a weighted sum of some gaps, and maybe of one to θ.

    Args:
        gaps: By the name of each weight: the gap of every step, which is 0 where there is none.
        attracted: Whether topics have attractors.
        stays: Whether agents can keep their answers. Under the classical models they cannot.
    """

    def __init__(
        self, data: "StepLearner", gaps: dict[str, Floats], attracted: bool, stays: bool = True
    ) -> None:
        self._data = data
        self._gaps = gaps
        self._movement = [name for name in data.movement if stays or name in ("sigma", "tau")]
        self._topics = data.attracting if attracted else []
        self.names = [*gaps, *self._movement, *["d"] * bool(self._topics)]
        ranges = [_RANGES.get(name, _RANGES["a"]) for name in self.names]
        self.names += [_THETA + topic for topic in self._topics]
        ranges += [(0.5, *CUT, 2 * math.sqrt(len(self._topics)))] * len(self._topics)
        table = np.array(ranges, float)
        self.start = table[:, 0]
        self.bounds = table[:, 1:3]
        self.scale = table[:, 3]
        self.ridge = 0.5 / self.scale**2  # a wide normal prior, for what a small pilot leaves open
        if data.points:  # noise far within a cell cannot be told from none
            self.bounds[self.names.index("sigma"), 0] = 0.1 / data.points
        self.sizes = np.bincount(data.unit).astype(float)

    def by_unit(self, p: Floats, seen: Floats) -> tuple[Floats, Floats]:
        """A topic that the fit has not `seen` has no attractor."""
        data = self._data
        named = dict(zip(self.names, p.tolist(), strict=True))
        gaps = dict(self._gaps)
        if self._topics:
            known = np.append(seen @ data.topics_by_unit > 0, False)[data.topic]
            gaps["d"] = known * (np.append(p[-len(self._topics) :], 0)[data.topic] - data.x)
        pull = sum((named[name] * gap for name, gap in gaps.items()), np.zeros(len(data.x)))
        fixed = dict.fromkeys(Movement._fields, 0.0) | {"alpha": _ALWAYS}
        movement = Movement(**fixed | {name: named[name] for name in self._movement})
        answers = (data.x, data.after, pull, data.unchanged, data.starts)
        logs, slopes = likelihood(*answers, movement, data.points or 0, not data.frames)
        by_pull = slopes[:, 0]
        sums = dict(zip(Movement._fields, (data.summing @ slopes[:, 1:]).T, strict=True))
        sums |= {name: data.summing @ (by_pull * gap) for name, gap in gaps.items()}
        columns = [sums[name] for name in self.names[: len(p) - len(self._topics)]]
        if self._topics:
            columns += list(data.by_topic(named["d"] * known * by_pull).T)
        return np.bincount(data.unit[data.starts[:-1]], logs).astype(float), np.column_stack(
            columns
        )


class StepLearner(Learner):
    """Learns the stay-or-step rule.

    Args:
        traces: Of topics with two sides, or of estimates.
        scale: What stood for 0 and for 1 in the user's own table.
        judged: Whether a model scored the answers, so that a change may be its error.
    """

    def __init__(self, traces: Sequence[Trace], scale: tuple[float, float], judged: bool) -> None:
        self.traces = traces
        self._scale = scale
        self._answers = answers_of(traces)
        self._steps = steps = self._answers.steps
        self.frames = self._answers.frames
        self.trace = steps["trace"].to_numpy()
        self.x = steps["x"].to_numpy(writable=True)
        self.after = steps["after"].to_numpy(writable=True)
        self.unchanged = np.abs(steps["change"].to_numpy()) <= SAME
        lengths = steps.group_by("run", "agent", maintain_order=True).len()["len"].to_numpy()
        self.starts: Ints = np.append(0, np.cumsum(lengths)).astype(np.int64)
        self.updates = max(steps.group_by("trace", "agent").len()["len"], default=0)
        self._noisy = judged or self.updates >= _SHOWS_NOISE
        if steps.height:
            self._prepare()

    def _prepare(self) -> None:
        steps = self._steps
        span = abs(self._scale[1] - self._scale[0])
        self.points = None if self.frames else points_of(self.after, span)
        spread = steps.with_columns(unit=self.unit).group_by("topic", maintain_order=True)
        counts = spread.agg(pl.len(), pl.n_unique("unit")).filter(pl.col("unit") > 1)
        frequent = counts.sort("len", descending=True, maintain_order=True).head(_MOST_ATTRACTORS)
        self.attracting: list[str] = sorted(frequent["topic"])
        places = {name: at for at, name in enumerate(self.attracting)}
        self.topic = steps["topic"].replace_strict(places, default=len(places)).to_numpy()
        rows = np.arange(steps.height)
        self.summing = sparse.csr_array((np.ones(len(rows)), (self.unit, rows)))
        self.topics_by_unit = self.by_topic(np.ones(len(rows)))
        self._stayed = np.abs(self.after - self.x) <= SAME
        stays = self._stayed.any()
        at_end = not self.frames and (np.abs(self.x - 0.5) >= 0.5 - SAME).any()
        shown = {
            **dict.fromkeys(("sigma", "tau"), True),
            **dict.fromkeys(("alpha", "beta"), stays),
            "h": stays and self.unchanged.any(),
            "rho": stays and np.diff(self.starts).max() > 1,
            "xi": stays and at_end,
            "eta": bool(self.points and self.points >= 10 and self.points % 5 == 0),
        }
        self.movement = [name for name, can_be_fitted in shown.items() if can_be_fitted]

    def by_topic(self, values: Floats) -> Floats:
        """Sums as (units, topics that have an attractor)."""
        width = len(self.attracting) + 1
        size = (self.unit.max() + 1) * width
        sums = np.bincount(self.unit * width + self.topic, values, size).astype(float)
        return sums.reshape(-1, width)[:, :-1]

    def _gaps(self, **columns: str) -> dict[str, Floats]:
        """By weight, from these columns. One that is 0 in every step cannot be fitted."""
        steps = self._steps.with_columns(
            anchor=pl.col("first") - pl.col("x"), back=-pl.col("change")
        )
        gaps = {name: np.nan_to_num(steps[column].to_numpy()) for name, column in columns.items()}
        return {name: gap for name, gap in gaps.items() if gap.any()}

    def model(self, rival: str | None = None) -> Likelihood:
        noise = self._gaps(b="back") if self._noisy else {}
        heard = self._gaps(a="heard")
        gaps, attracted, stays = {
            None: (heard | noise, True, True),
            "no change": ({}, False, True),
            "DeGroot": (heard, False, False),
            "Friedkin–Johnsen": (self._gaps(a="heard", c="anchor"), False, False),
            "the attractor alone": (noise, True, True),
            _WITHOUT_ATTRACTOR: (heard | noise, False, True),
            PLACEBO: (self._gaps(a="sample") | noise, True, True),
        }[rival]
        return StepModel(self, gaps, attracted, stays)

    def rivals(self) -> list[str]:
        heard = bool(self._gaps(a="heard"))
        useful = {
            "no change": True,
            "DeGroot": True,
            "Friedkin–Johnsen": self.updates > 1,
            "the attractor alone": heard and self.attracting,
            _WITHOUT_ATTRACTOR: heard and self.attracting,
            PLACEBO: heard,
        }
        return [name for name, differs in useful.items() if differs]

    @property
    def _names(self) -> list[str]:
        return self.best.model.names  # type: ignore[attr-defined]

    def rule_at(self, p: Floats) -> StayOrStep:
        values = dict(zip(self._names, p.round(4).tolist(), strict=True))
        thetas = {topic: values.pop(_THETA + topic) for topic in self.attracting}
        return StayOrStep(
            **{"a": 0, "alpha": _ALWAYS} | values,  # type: ignore[arg-type]
            points=self.points,
            estimates=bool(self.frames),
            attractors=thetas,
            frames={topic: tuple(np.round(each, 6)) for topic, each in self.frames.items()},
        )

    def opening(self) -> Opening:
        """The first answers, as a line through the views that agents were told."""
        told = np.nan_to_num(self._answers.told)
        firsts = self._answers.firsts
        viewless = np.isnan(self._answers.told).all()
        slope = np.polyfit(told, firsts, 1)[0] if told.std() > SAME else float(not viewless)
        rest = firsts - slope * told
        return Opening(intercept=rest.mean(), slope=slope, noise=rest.std())

    def situations(self) -> list[str]:
        return situations_of(self._steps)

    def parameters(self) -> dict[str, Estimate]:
        bounds = self.best.model.bounds
        return {
            name: self.best.combined({at: 1}).within(*bounds[at])
            for at, name in enumerate(self._names)
        }

    def sentences(self) -> list[str]:
        found = self.parameters()
        lines = [self._who_stays(found)]
        if "a" in found:
            lines.append(
                f"One who moves goes {found['a']:.0%} of the way to the mean that it heard."
            )
        lines += self._attractor(found)
        if "b" in found and found["b"].low > 0:
            lines.append(f"It takes back {found['b']:.0%} of its last change, as after an error.")
        return [*lines, self.influence()]

    def _who_stays(self, found: dict[str, Estimate]) -> str:
        if not self._stayed.any():
            return "No answer stayed exactly as it was."
        if self._stayed.sum() < _FEWEST_STAYS:
            return f"Only {self._stayed.sum()} of {len(self.x):,} answers stayed as they were."
        more = {
            "beta": "where little pulls it",
            "h": "after an unchanged round",
            "xi": "at an end of the scale",
            "rho": "with some agents than with others",
        }
        tested = [name for name in more if name in found]
        ps = holm([found[name] for name in tested])
        clear = [more[n] for n, p in zip(tested, ps, strict=True) if p < ALPHA < found[n].mean]
        often = f" One stays more often {joined(clear)}." if clear else ""
        return f"{self._stayed.mean():.0%} of answers stayed as they were.{often}"

    def _attractor(self, found: dict[str, Estimate]) -> list[str]:
        if not self.attracting:
            return ["No topic is in two runs, so the rule has no attractor."]
        gain = self.gains.get(_WITHOUT_ATTRACTOR) or self.gains["no change"]
        if not round(gain.low, 3) > 0:
            return ["No pull of the topic itself is established."]
        where = "a point of each topic's own"
        if len(self.attracting) == 1:
            (topic,) = self.attracting
            theta = found[_THETA + topic]
            low, high = self._scale
            where = f"{theta.scaled(high - low, low):.2f}"
            if self.frames:
                where = f"{self.frames[topic].values(np.array(theta.mean)):,.3g}"
            elif not 0 <= theta.mean <= 1:
                where += ", beyond the end of the scale"
        return [
            f"It also goes {found['d']:.0%} of the way to {where}. Noise in the answers gives such "
            "a pull too, towards their mean."
        ]

    def swayed_by(self) -> tuple[dict[str, Estimate], dict[tuple[str, str], Estimate]]:
        """The pull of each class of speaker, and the difference within each pair of classes."""
        gaps = self._gaps(**{name: name for name in self._steps.columns if name.startswith(FROM)})
        if len(gaps) < 2:
            return {}, {}
        noise = self._gaps(b="back") if self._noisy else {}
        # Without a term of its own, a pull back to one's start would be credited to some speakers.
        best = Maximum(StepModel(self, gaps | noise | self._gaps(c="anchor"), True))
        names = dict(enumerate(name.removeprefix(FROM) for name in gaps))
        pulls = {name: best.combined({at: 1}) for at, name in names.items()}
        pairs = combinations(names, 2)
        return pulls, {(names[a], names[b]): best.combined({a: 1, b: -1}) for a, b in pairs}
