"""Learning the choice rule, by which an agent picks an option from its memory of past meetings."""

from collections.abc import Sequence

import numpy as np
import scipy
from scipy import sparse

from swaylab.analysis.fitting.learner import PLACEBO, Learner, Likelihood
from swaylab.analysis.fitting.resampling import HeldOutError, folds
from swaylab.analysis.fitting.traces import Trace
from swaylab.analysis.stats.estimates import Estimate, average
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.options import FACTS, ChoiceMemory
from swaylab.spec.rules import LAGS, ChoiceRule, OptionWeights

_RIDGE = 0.05
_SITUATION = 3  # the number of recent meetings that describe a situation


class ChoiceModel(Likelihood):
    """A ChoiceModel is a softmax with a weight for each feature, and a deviation for each option.

    Args:
        features: An array of (choices, options, features).
        chosen: An array of (choices, options), with the share that went to each option.
        unit: The unit of each choice.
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
        """Return the weights as (options, features), with each option's bias first."""
        shared, *deviations = p.reshape(-1, self._features.shape[-1])
        return shared + deviations - np.mean(deviations, axis=0)

    def _log_chances(self, p: Floats) -> Floats:
        return scipy.special.log_softmax(
            np.einsum("cof,of->co", self._features, self.weights(p)), axis=1
        )

    def squared_errors(self, p: Floats) -> Floats:
        """Return each unit's summed squared error in the forecast chance of an option."""
        return self._summing @ ((self._chosen - np.exp(self._log_chances(p))) ** 2).mean(axis=1)

    def by_unit(self, p: Floats, weights: Floats) -> tuple[Floats, Floats]:
        logs = self._log_chances(p)
        parts = (self._chosen - np.exp(logs))[..., None] * self._features
        slopes = self._summing @ parts.reshape(len(parts), -1)
        by_weight = slopes.reshape(len(slopes), *parts.shape[1:])
        return self._summing @ (self._chosen * logs).sum(axis=1), _by_parameter(by_weight)


def _by_parameter(slopes: Floats) -> Floats:
    """Turn slopes by weight, as (…, options, features), into slopes by the model's parameters."""
    deviations = slopes - slopes.mean(axis=-2, keepdims=True)
    both = np.concatenate([slopes.sum(axis=-2, keepdims=True), deviations], axis=-2)
    return both.reshape(*slopes.shape[:-2], -1)


class ChoiceLearner(Learner):
    """A ChoiceLearner fits the choice rule to traces of topics that have the same options."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        super().__init__(traces)
        self.options = [row.option or "" for row in traces[0].rows]
        # With two options, "only the agent chose one" is "only the other chose the other".
        self._facts = FACTS if len(self.options) > 2 else FACTS[:2]
        parts = list(map(_choices, traces))
        self._memories, self._chosen, agents = map(np.concatenate, zip(*parts, strict=True))
        self.trace = np.repeat(np.arange(len(traces)), [len(part[1]) for part in parts])
        times = np.unique([self.trace, agents], axis=1, return_counts=True)[1]
        self.updates = int(times.max(initial=0))

    def model(self, rival: str | None = None) -> ChoiceModel:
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
        heard = [PLACEBO, "the voter model"] if self._memories[:, :, 1].any() else []
        return ["the bias alone", "no change", *heard]

    def score(self, rival: str | None = None) -> HeldOutError:
        """Return the held-out squared errors of the rule, or of one of its rivals."""
        model = self.model(rival)
        squares = np.zeros(len(model.sizes))
        for fold in folds(len(squares)):
            p = self.fitted(rival).refitted((~fold).astype(float))
            squares[fold] = model.squared_errors(p)[fold]
        return HeldOutError(squares, model.sizes)

    def _weights(self, p: Floats) -> Floats:
        return self.fitted().model.weights(p)  # type: ignore[attr-defined]

    def rule_at(self, p: Floats) -> ChoiceRule:
        options = {}
        for name, (bias, *rest) in zip(
            self.options, self._weights(p).round(4).tolist(), strict=True
        ):
            lagged = np.reshape(rest, (-1, LAGS)).tolist()
            options[name] = OptionWeights(bias=bias, **dict(zip(self._facts, lagged, strict=True)))
        return ChoiceRule(options=options)

    def situations(self) -> list[str]:
        """Return each agent's last meetings, latest first, as its own choice and its partner's."""
        both, theirs, own = np.moveaxis(self._memories[..., :_SITUATION], 2, 0)
        pairs = np.stack([(both + own).argmax(axis=1), (both + theirs).argmax(axis=1)], axis=-1)
        pairs[(both + own).sum(axis=1) == 0] = -1
        kinds, which = np.unique(pairs, axis=0, return_inverse=True)
        names = self.options
        words = [
            " ".join(f"{names[a]}/{names[b]}" for a, b in each if a >= 0) or "no meeting yet"
            for each in kinds
        ]
        return [words[at] for at in which.ravel()]

    def _chance(self, facts: Floats, option: int) -> Estimate:
        """Return an option's chance for an agent who remembers (options, facts, lags) of facts."""
        features = np.column_stack(
            [np.ones(len(facts)), facts[:, : len(self._facts)].reshape(len(facts), -1)]
        )
        sums = (features * self._weights(self.fitted().p)).sum(axis=1)
        rivals = scipy.special.softmax(np.where(np.arange(len(sums)) == option, -np.inf, sums))
        slopes = ((np.arange(len(sums)) == option) - rivals)[:, None] * features
        odds = self.fitted().combined(dict(enumerate(_by_parameter(slopes))))
        odds = odds.scaled(
            1, sums[option] - scipy.special.logsumexp(np.delete(sums, option)) - odds.mean
        )
        mean, low, high = scipy.special.expit(odds[:3]).tolist()
        return odds._replace(mean=mean, low=low, high=high)

    def parameters(self) -> dict[str, Estimate]:
        """Return the chances of each option in the plainest situations, which weights hide."""
        found = {}
        options = np.eye(len(self.options))
        one = np.ones(1, bool)
        for at, name in enumerate(self.options):
            memory = ChoiceMemory(1, len(options), LAGS)
            found[f"{name} at first"] = self._chance(memory.facts[0], at)
            memory.note(one, options[:, [at]], options[:, [at]])
            found[f"{name} after agreeing"] = self._chance(memory.facts[0], at)
            memory = ChoiceMemory(1, len(options), LAGS)
            memory.note(one, options[:, [at]], (1 - options[:, [at]]) / (len(options) - 1))
            found[f"{name} after differing"] = self._chance(memory.facts[0], at)
        return found


def _choices(trace: Trace) -> tuple[Floats, Floats, Ints]:
    """Return the memory, the choice and the agent of every choice that followed something new."""
    _, options, agents = trace.answers.shape
    memory = ChoiceMemory(agents, options, LAGS)
    memory.fill(trace.told.max(axis=0) == 1, trace.told)
    due = np.isnan(trace.told[0])  # the agents whose next choice the rule must explain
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
