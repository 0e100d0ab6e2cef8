"""Learning the choice rule, for topics with options."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse, special

from swaylab.analysis.rules.learner import PLACEBO, Learner
from swaylab.analysis.rules.likelihood import Likelihood
from swaylab.analysis.rules.traces import Trace
from swaylab.analysis.section import joined
from swaylab.analysis.stats.estimates import Estimate, average
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.choices import FACTS, ChoiceMemory
from swaylab.spec.rules import LAGS, ChoiceRule, OptionWeights

_RIDGE = 0.05
_SITUATION = 3  # the meetings that make one


class ChoiceModel(Likelihood):
    """A softmax, with a weight for each feature and a deviation from that for each option.

    `features` is (choices, options, features), and `chosen` is (choices, options).
    """

    scale = 1.0

    def __init__(self, features: Floats, chosen: Floats, unit: Ints) -> None:
        self._features = np.concatenate([np.ones((*chosen.shape, 1)), features], axis=-1)
        self._chosen = chosen
        self._summing = sparse.csr_array((np.ones(len(unit)), (unit, np.arange(len(unit)))))
        self.sizes = np.bincount(unit).astype(float)
        self.start = np.zeros((chosen.shape[1] + 1) * self._features.shape[-1])
        each = self._features.shape[-1]
        self.ridge = _RIDGE / np.where(np.arange(len(self.start)) < each, 1, chosen.shape[1])
        self.bounds = np.tile([-50.0, 50.0], (len(self.start), 1))

    def weights(self, p: Floats) -> Floats:
        """As (options, features), with the bias first."""
        shared, *deviations = p.reshape(-1, self._features.shape[-1])
        return shared + deviations - np.mean(deviations, axis=0)

    def by_unit(self, p: Floats, seen: Floats) -> tuple[Floats, Floats]:
        """Each unit's log-likelihood, and its slopes."""
        logs = special.log_softmax(np.einsum("cof,of->co", self._features, self.weights(p)), axis=1)
        parts = (self._chosen - np.exp(logs))[..., None] * self._features
        slopes = self._summing @ parts.reshape(len(parts), -1)
        by_weight = slopes.reshape(len(slopes), *parts.shape[1:])
        return self._summing @ (self._chosen * logs).sum(axis=1), _by_parameter(by_weight)


def _by_parameter(slopes: Floats) -> Floats:
    """From slopes by weight, as (…, options, features): by the shared weights, then deviations."""
    deviations = slopes - slopes.mean(axis=-2, keepdims=True)
    both = np.concatenate([slopes.sum(axis=-2, keepdims=True), deviations], axis=-2)
    return both.reshape(*slopes.shape[:-2], -1)


class ChoiceLearner(Learner):
    """Learns the choice rule from traces of topics that have the same options."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        self.traces = traces
        self._options = [row.option or "" for row in traces[0].rows]
        # With two options, "only the agent chose one" is "only the other chose the other".
        self._facts = FACTS if len(self._options) > 2 else FACTS[:2]
        parts = list(map(_choices, traces))
        self._memories, self._chosen, agents = map(np.concatenate, zip(*parts, strict=True))
        self.trace = np.repeat(np.arange(len(traces)), [len(part[1]) for part in parts])
        times = np.unique([self.trace, agents], axis=1, return_counts=True)[1]
        self.updates = int(times.max(initial=0))

    def model(self, rival: str | None = None) -> Likelihood:
        both, theirs, own = np.moveaxis(self._memories, 2, 0)
        mine = both + own
        met = mine.sum(axis=1, keepdims=True)
        sample = average(self._chosen, 0)[:, None]
        features = {
            None: [both, theirs, own][: len(self._facts)],
            "no change": [mine[..., :1]],
            "the voter model": [mine[..., :1], (both + theirs)[..., :1]],
            "the bias alone": [mine[..., :0]],
            PLACEBO: [mine * sample, (met - mine) * sample, mine * (1 - sample)],
        }[rival]
        return ChoiceModel(np.concatenate(features, axis=-1), self._chosen, self.unit)

    def rivals(self) -> list[str]:
        heard = ["the voter model", PLACEBO] if self._memories[:, :, 1].any() else []
        return ["no change", "the bias alone", *heard]

    def _weights(self, p: Floats) -> Floats:
        return self.best.model.weights(p)  # type: ignore[attr-defined]

    def rule_at(self, p: Floats) -> ChoiceRule:
        options = {}
        for name, (bias, *rest) in zip(
            self._options, self._weights(p).round(4).tolist(), strict=True
        ):
            lagged = np.reshape(rest, (-1, LAGS)).tolist()
            options[name] = OptionWeights(bias=bias, **dict(zip(self._facts, lagged, strict=True)))
        return ChoiceRule(options=options)

    def situations(self) -> list[str]:
        """An agent's last meetings, the latest first, each as its own choice and the other's."""
        both, theirs, own = np.moveaxis(self._memories[..., :_SITUATION], 2, 0)
        pairs = np.stack([(both + own).argmax(axis=1), (both + theirs).argmax(axis=1)], axis=-1)
        pairs[(both + own).sum(axis=1) == 0] = -1
        kinds, which = np.unique(pairs, axis=0, return_inverse=True)
        names = self._options
        words = [
            " ".join(f"{names[a]}/{names[b]}" for a, b in each if a >= 0) or "no meeting yet"
            for each in kinds
        ]
        return [words[at] for at in which.ravel()]

    def _chance(self, facts: Floats, option: int) -> Estimate:
        """Of an option, for an agent who remembers these facts, as (options, facts, lags)."""
        features = np.column_stack(
            [np.ones(len(facts)), facts[:, : len(self._facts)].reshape(len(facts), -1)]
        )
        sums = (features * self._weights(self.best.p)).sum(axis=1)
        rivals = special.softmax(np.where(np.arange(len(sums)) == option, -np.inf, sums))
        slopes = ((np.arange(len(sums)) == option) - rivals)[:, None] * features
        odds = self.best.combined(dict(enumerate(_by_parameter(slopes))))
        odds = odds.scaled(1, sums[option] - special.logsumexp(np.delete(sums, option)) - odds.mean)
        mean, low, high = special.expit(odds[:3]).tolist()
        return odds._replace(mean=mean, low=low, high=high)

    def parameters(self) -> dict[str, Estimate]:
        """Chances in the plainest situations, which say more than the weights do."""
        found = {}
        options = np.eye(len(self._options))
        one = np.ones(1, bool)
        for at, name in enumerate(self._options):
            memory = ChoiceMemory(1, len(options), LAGS)
            found[f"{name} at first"] = self._chance(memory.facts[0], at)
            memory.note(one, options[:, [at]], options[:, [at]])
            found[f"{name} after agreeing"] = self._chance(memory.facts[0], at)
            memory = ChoiceMemory(1, len(options), LAGS)
            memory.note(one, options[:, [at]], (1 - options[:, [at]]) / (len(options) - 1))
            found[f"{name} after differing"] = self._chance(memory.facts[0], at)
        return found

    def sentences(self) -> list[str]:
        found = self.parameters()

        def each(when: str, names: Sequence[str] = self._options) -> str:
            return joined(f"{name} in {found[f'{name} {when}']:.0%}" for name in names)

        lines = [
            f"After a first meeting in which both agreed, an agent keeps {each('after agreeing')} "
            "of cases.",
            f"After one in which they differed, it keeps {each('after differing')}.",
            self.influence(),
        ]
        if (self._memories.sum(axis=(1, 2, 3)) == 0).any():
            names = self._options if self._options[2:] else self._options[:1]
            lines.insert(
                0, f"Before any meeting, an agent picks {each('at first', names)} of cases."
            )
        return lines


def _choices(trace: Trace) -> tuple[Floats, Floats, Ints]:
    """Each choice that followed something new: its agent's memory, the choice, and the agent."""
    _, options, agents = trace.answers.shape
    memory = ChoiceMemory(agents, options, LAGS)
    memory.fill(trace.told.max(axis=0) == 1, trace.told)
    due = np.isnan(trace.told[0])  # whose next choice is the rule's to explain
    parts = []
    for chosen, heard, free in zip(trace.answers, trace.heard, trace.free, strict=True):
        answered = ~np.isnan(chosen).any(axis=0)
        counted = answered & due & free
        parts.append((memory.facts[counted], chosen.T[counted], np.flatnonzero(counted)))
        listened = answered & free & ~np.isnan(heard).any(axis=0)
        memory.note(listened, chosen, heard)
        memory.fill(answered & ~free, chosen)
        due = (due & ~answered) | listened
    return tuple(map(np.concatenate, zip(*parts, strict=True)))  # type: ignore[return-value]
