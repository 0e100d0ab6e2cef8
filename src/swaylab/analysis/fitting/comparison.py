"""Comparing every model on one held-out measure, and choosing one model as the answer.

The measure is the root mean squared error of forecasts on held-out runs. Every claim in the report
is read from the chosen model, so no two claims can contradict each other.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from swaylab.analysis.fitting import firmness
from swaylab.analysis.fitting.choice_rule import ChoiceLearner
from swaylab.analysis.fitting.learner import PLACEBO
from swaylab.analysis.fitting.panel import Panel
from swaylab.analysis.fitting.resampling import (
    LEAST_ATTRACTOR_GAIN,
    NEGLIGIBLE,
    HeldOutError,
    simplest,
)
from swaylab.analysis.fitting.solver import (
    Believers,
    BySpeaker,
    OpinionModel,
    Placebo,
    Solution,
    clipped,
)
from swaylab.analysis.fitting.step_rule import (
    ATTRACTOR_ALONE,
    PLACEBO_ALONE,
    THETA,
    WITHOUT_ATTRACTOR,
    StepLearner,
)
from swaylab.analysis.fitting.stubbornness import Stubbornness, stubbornness
from swaylab.analysis.stats.estimates import Estimate, estimate
from swaylab.numerics import expected
from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.numerics.belief import Rule

# The models as the literature states them, without any allowance for noise.
CLASSICAL = {
    "no-change": OpinionModel(""),
    "degroot": OpinionModel("a"),
    "fj": OpinionModel("ac"),
    "attractor": OpinionModel("d"),
    "full": OpinionModel("acd"),
    "placebo": Placebo("a"),
}
# The forms of the stay-or-step rule, from the simplest: each has its name in the step learner,
# whether it matters whom an agent heard, and whether it has an attractor.
_RULE_FORMS = {
    "stay-or-step placebo": (PLACEBO_ALONE, False, False),
    "stay-or-step": (WITHOUT_ATTRACTOR, True, False),
    "stay-or-step attractor": (ATTRACTOR_ALONE, False, True),
    "stay-or-step full": (None, True, True),
}
_NEARLY = 0.1  # a rival explanation fits nearly as well if its squared error is within this share
_EXACT = 0.1  # opinions count as exact if less than this share of their first spread is noise
_ALIKE = 0.05  # first opinions with a smaller spread are about one opinion
_CLOSE = 0.1  # an attractor within this distance of that opinion may be a pull to the start
_SAME_FORECASTS = 0.3  # forecasts that differ by less than this share of their error are alike
_UNMOVED = 100  # a class with a larger κ is committed agents who were missed, and no mixture
_AGREE = 1.5  # two estimates of κ agree if they are within this factor


@dataclass(eq=False)
class OpinionFit:
    """An OpinionFit compares all the models of opinions or estimates on one panel."""

    panel: Panel
    rules: Sequence[Rule]  # the ways of forgetting under which belief agents are tried
    learner: StepLearner | None = None  # of the stay-or-step rule, if that rule is compared too
    speakers: dict[str, Flags] = field(default_factory=dict)  # classes that may sway differently
    mimic: str | None = None  # what, in agents whose rule is known, would pass for an attractor
    fits: int = 1  # how many fits are reported together with this fit
    _solutions: dict[tuple[object, ...], Solution] = field(default_factory=dict, init=False)

    def solved(self, model: OpinionModel) -> Solution:
        """Return a model fitted to the whole panel, once and then remembered."""
        classes = None if model.classes is None else model.classes.tobytes()
        key = (type(model), model.uses, model.noisy, classes)
        if key not in self._solutions:
            self._solutions[key] = Solution.of(model, self.panel)
        return self._solutions[key]

    def _with_noise(self, uses: str, classes: Ints | None = None) -> Solution:
        """Return a model that allows for noisy first opinions, wherever that can be fitted."""
        # In a short panel the pull to an attractor already takes up the noise.
        noisy = self._is_scored and not (self.panel.is_short and "d" in uses)
        return self.solved(OpinionModel(uses, noisy, classes))

    @property
    def _is_scored(self) -> bool:
        return bool(self.panel.scored.any())

    @cached_property
    def solutions(self) -> dict[str, Solution]:
        """The opinion models that are compared, from the simplest to the largest."""
        panel, noisy = self.panel, self._is_scored
        anchor = "c" if len(panel.opinions) > 2 else ""  # one step cannot show a pull back
        found = {"no-change": self.solved(CLASSICAL["no-change"])}
        if noisy:
            found["noise"] = self._with_noise("")
        heard = bool((panel.degrees[:-1] > 0)[:, panel.modelled].any())
        if heard:
            found["placebo"] = self.solved(Placebo("a" + anchor, noisy))
            found["degroot"] = self._with_noise("a")
        if heard and anchor and self.rules:
            believers = (Believers.under(rule, panel, "a", noisy) for rule in self.rules)
            tries = (Solution.of(each, panel) for each in believers)
            found["belief"] = min(tries, key=lambda each: each.loss)
        if heard and anchor:
            found["fj"] = self._with_noise("ac")
        if heard and (classes := panel.classes(panel.firmness)).any():
            found["degroot by class"] = self._with_noise("a", classes)
        if heard and self.speakers:
            model = BySpeaker.of(
                panel, np.column_stack(list(self.speakers.values())).astype(float), noisy
            )
            found["by speaker"] = Solution.of(replace(model, uses="a" + anchor), panel)
        found["attractor"] = self._with_noise("d")
        if anchor:
            found["anchored attractor"] = self._with_noise("cd")
        if heard and anchor:
            found["degroot with attractor"] = self._with_noise("ad")
        if heard:
            found["full"] = self._with_noise(f"a{anchor}d")
        return found

    def _score(self, errors: Floats, attracted: bool) -> HeldOutError:
        unit = self.panel.unit
        squares = np.bincount(unit, np.nansum(errors**2, axis=0)).astype(float)
        sizes = np.bincount(unit, self.panel.explained.sum(axis=0)).astype(float)
        return HeldOutError(squares, sizes, attracted)

    def _score_of(self, solution: Solution) -> HeldOutError:
        return self._score(solution.held_out, "d" in solution.model.uses)

    @cached_property
    def scores(self) -> dict[str, HeldOutError]:
        """Every model's held-out errors, from the simplest model to the largest."""
        scores = {name: self._score_of(each) for name, each in self.solutions.items()}
        learner = self.learner
        if learner:
            for name, (rival, hears, attracted) in _RULE_FORMS.items():
                if (learner.attracting or not attracted) and ("degroot" in scores or not hears):
                    scores[name] = self._score(learner.held_out(self.panel, rival), attracted)
        return scores

    @cached_property
    def doubt(self) -> str | None:
        """Why an attractor is not claimed although it would be chosen, if that is so."""
        if not self.scores[self._simplest(self.scores)].attracted:
            return None
        if self.mimic:
            return self.mimic
        if self._attractor_is_the_start():
            return "all agents began there, so it cannot be told from a pull to their own start"
        if self._firm_classes is None:
            return None
        without, with_ = (
            self._score_of(self._with_noise(uses, self._firm_classes)) for uses in ("ac", "acd")
        )
        # A few classes miss some differences, so the gain must also matter beside all movement.
        least = LEAST_ATTRACTOR_GAIN * (without.error + self.scores["no-change"].error)
        if without.error - with_.error > least:
            return None
        return "agents differ in how firm they are, and opinions drift towards the firm agents"

    def _attractor_is_the_start(self) -> bool:
        """Return whether all agents began at about one opinion, with the attractor close to it."""
        if "fj" not in self.solutions:
            return False
        panel, found = self.panel, self.solutions["degroot with attractor"]
        _, _, d, _, u = found.model.terms(found.p)
        starts = (panel.start - self._first_noise * panel.surprise)[panel.modelled]
        pulls = u[panel.topic[panel.modelled]] - d * starts
        return bool(starts.std() < _ALIKE and abs(pulls.mean()) < _CLOSE * d)

    @cached_property
    def _firm_classes(self) -> Ints | None:
        """Classes of firmness that explain the runs nearly as well as an attractor, if any do."""
        panel = self.panel
        ways = [panel.classes(panel.firmness)]
        if not panel.is_short:
            ways.append(panel.classes(firmness.susceptibilities(panel)))
        rivals = [self._with_noise("ac", each) for each in ways if each.any()]
        best = min(rivals, key=lambda each: each.loss, default=None)
        near = (1 + _NEARLY) * self._with_noise("acd").loss
        return best.model.classes if best and best.loss < near else None

    @cached_property
    def chosen(self) -> str:
        """The name of the model that is the answer."""
        allowed = {k: v for k, v in self.scores.items() if not (v.attracted and self.doubt)}
        return self._simplest(allowed)

    def _simplest(self, scores: dict[str, HeldOutError]) -> str:
        # DeGroot's model and belief agents have one parameter each, so the lower error decides.
        if "belief" in scores and scores["belief"].error < scores["degroot"].error - NEGLIGIBLE:
            scores = {name: score for name, score in scores.items() if name != "degroot"}
        if self.placebo_is_alike:
            scores = {name: score for name, score in scores.items() if name != "placebo"}
        return simplest(scores, self.fits)

    @cached_property
    def placebo_is_alike(self) -> bool:
        """Whether agents heard about the whole sample's mean anyway, so no placebo can test them.

        That happens when every run is the same design on a complete network.
        """
        if "placebo" not in self.solutions:
            return False
        real = min(
            {"degroot", "belief", "fj"} & self.scores.keys(), key=lambda n: self.scores[n].error
        )
        gap = self.solutions[real].held_out - self.solutions["placebo"].held_out
        ours, placebo = self.scores[real], self.scores["placebo"]
        alike = math.sqrt(np.nanmean(gap**2)) < _SAME_FORECASTS * placebo.error
        return alike and not ours.beats(placebo) and not placebo.beats(ours)

    @property
    def influenced(self) -> bool:
        """Whether the runs show that it matters whom an agent heard."""
        untested = self.placebo_is_alike and self.chosen in ("degroot", "belief", "fj")
        return self.hears and not untested

    @property
    def hears(self) -> bool:
        """Whether agents in the chosen model move towards the speakers that they heard."""
        if self.chosen in _RULE_FORMS:
            return _RULE_FORMS[self.chosen][1]
        return self.solutions[self.chosen].model.hears

    @property
    def attracted(self) -> bool:
        """Whether the chosen model has an attractor."""
        return self.scores[self.chosen].attracted

    @cached_property
    def _rule_parameters(self) -> dict[str, Estimate] | None:
        if self.learner and self.chosen in _RULE_FORMS:
            return self.learner.parameters(_RULE_FORMS[self.chosen][0])
        return None

    @cached_property
    def _described(self) -> Solution:
        """The solution whose parameters describe the chosen opinion model."""
        solution = self.solutions[self.chosen]
        if self.attracted and self.hears and self._firm_classes is not None:
            return self._with_noise(solution.model.uses, self._firm_classes)
        return self.solutions["fj"] if self.chosen == "belief" else solution

    @cached_property
    def weights(self) -> dict[str, list[Estimate | None]]:
        """The chosen model's weights a, c and d, where it has them. None is not identified."""
        if (found := self._rule_parameters) is not None:
            return {name: [found[name]] for name in "ad" if name in found}
        solution = self._described
        a, c, d, *_ = solution.axes
        axes = {"a": [a.sum(axis=0)] if self.chosen == "by speaker" else a, "c": [c], "d": [d]}
        return {name: list(map(solution.share, axes[name])) for name in solution.model.uses}

    @cached_property
    def thetas(self) -> dict[str, Estimate | None]:
        """Each topic's attractor in the chosen model. None is not identified."""
        if not self.attracted:
            return {}
        if (found := self._rule_parameters) is not None:
            return {topic: found.get(THETA + topic) for topic in self.panel.topics}
        return dict(zip(self.panel.topics, self._described.thetas(), strict=True))

    def pulls(self) -> tuple[dict[str, Estimate], dict[tuple[str, str], Estimate]]:
        """Return the pull of each class of speaker, and each pair's difference for one speaker.

        Both are empty unless the chosen model says that the classes pull differently.
        """
        solution = self.solutions.get(self.chosen)
        if solution is None or not isinstance(solution.model, BySpeaker):
            return {}, {}
        classes = zip(self.speakers, solution.axes.a, solution.model.attention, strict=False)
        heard = {name: (axis, attention) for name, axis, attention in classes if attention}
        pulls = {name: clipped(solution.combined(axis), 0, 1) for name, (axis, _) in heard.items()}
        each = {name: axis / attention for name, (axis, attention) in heard.items()}
        pairs = combinations(each, 2)
        return pulls, {(x, y): solution.combined(each[x] - each[y]) for x, y in pairs}

    def final_error(self, solution: Solution) -> float:
        """Return a model's held-out root mean squared error at each agent's last opinion."""
        explained = self.panel.explained
        last = len(explained) - 1 - explained[::-1].argmax(axis=0)
        return math.sqrt(np.nanmean(solution.held_out[last, np.arange(len(last))] ** 2))

    def terms(self, name: str) -> dict[str, Estimate | None]:
        """Return the weights and θ of a classical model. None is not identified."""
        noisy = self._is_scored and not self.panel.is_short and name != "no-change"
        found = self.solved(replace(CLASSICAL[name], noisy=noisy))
        (a, *_), c, d, *_ = found.axes
        weights = {
            letter: found.share(axis) if letter in found.model.uses else estimate([0])
            for letter, axis in zip("acd", (a, c, d), strict=True)
        }
        theta = found.thetas()[0] if len(self.panel.topics) == 1 else None
        return weights | {"theta": theta and clipped(theta, 0, 1)}

    def self_weights(self) -> list[tuple[float | None, Estimate | None]]:
        """Return each self-weight that prompts stated, with the weight that those agents kept."""
        stated = np.nan_to_num(self.panel.stated, nan=-1)
        classes = self.panel.classes(stated)
        noisy = self._is_scored and not self.panel.is_short
        found = self.solved(OpinionModel("acd", noisy, classes if classes.any() else None))
        each, c, d, *_ = found.axes
        members = (self.panel.modelled & (classes == at) for at in range(len(each)))
        means = (round(float(stated[same].mean()), 6) for same in members)
        return [
            (mean if mean >= 0 else None, found.share(-(a + c + d), 1))
            for mean, a in zip(means, each, strict=True)
        ]

    def believers(self, rule: Rule, attracted: bool) -> Solution:
        """Return the belief agents who fit best under a rule, with or without an attractor."""
        panel = self.panel
        if attracted:  # they then forget once a round, so that a broadcast has a single weight
            degree = max(panel.degrees[0].mean(), 1)
            keep, gain, *_ = expected.round_map(rule, np.array([[degree]]))
            rule = rule._replace(gamma=keep.item(), weight=gain.item() / degree, per_round=True)
        found = Solution.of(Believers.under(rule, panel, "ad" if attracted else "a"), panel)
        noisy = self._is_scored and not (panel.is_short and attracted)
        return found.with_even_noise() if noisy else found

    @cached_property
    def belief_agents(self) -> Solution:
        """The belief agents who fit best, under whichever rule of forgetting suits the runs."""
        model = self.solutions["belief"].model if "belief" in self.solutions else None
        rule = model.rule if isinstance(model, Believers) else self.rules[0]
        return self.believers(rule, self.attracted)

    @cached_property
    def stubbornness(self) -> Stubbornness:
        """What the runs say about κ."""
        if not self._is_scored:
            return stubbornness(self.panel, self.rules[:1])
        believers = self.belief_agents
        found = Stubbornness(believers.model.rule, kappa_of(believers))  # type: ignore[attr-defined]
        if self.chosen == "fj" and (at_rest := self._kappa_at_rest()):
            # These agents settle at another speed than belief agents, so only the ends can match.
            found = Stubbornness(self.rules[0], at_rest)
        imported = len(self.rules) > 1  # only an import is tried under several rules
        if not (imported and self.panel.continuous and self._first_noise < _EXACT):
            return found
        # Exact beliefs can also show a biased channel or a mixture. But noise in the first opinions
        # misleads that method, so its κ must agree with the forecasts unless they show a bias too.
        direct = stubbornness(self.panel, self.rules)
        if direct.classes or direct.wobble:
            missed = any(kappa > _UNMOVED for _, kappa in direct.classes)
            return direct if self.panel.most_noise < _EXACT and not missed else found
        if direct.kappa and found.kappa and not self.attracted:
            agrees = found.kappa.mean / _AGREE <= direct.kappa.mean <= found.kappa.mean * _AGREE
            return direct if agrees else found
        return direct if direct.kappa else found

    @property
    def _first_noise(self) -> float:
        """The share of the first opinions' spread that the fit takes to be noise."""
        found = self.solutions.get("fj") or self._with_noise("")
        return float(found.model.terms(found.p).noise)

    def _kappa_at_rest(self) -> Estimate | None:
        """Return the κ at which belief agents end where the Friedkin–Johnsen fit ends."""
        if not self.rules or self.rules[0].gamma == 1:
            return None
        step = expected.round_map(self.rules[0], self.panel.degrees[:1].clip(1))
        found = self.solutions["fj"]
        (a, *_), c, *_ = found.axes
        kappa = found.ratio(c * np.mean(step.gain / (1 - step.keep)), a)
        return kappa and clipped(kappa, 0, math.inf)


def kappa_of(believers: Solution) -> Estimate | None:
    """Return the κ of fitted belief agents, or None if it is not identified."""
    gain = believers.model.gain  # type: ignore[attr-defined]
    (a, *_), _, d, *_ = believers.axes
    kappa = believers.ratio(-gain * (a + d), a, gain)
    return kappa and clipped(kappa, 0, math.inf)


@dataclass(eq=False)
class ChoiceFit:
    """A ChoiceFit compares the models of choices, by their error in the chance of each option."""

    learner: ChoiceLearner

    @cached_property
    def scores(self) -> dict[str, HeldOutError]:
        """Every model's held-out errors, from the simplest model to the largest."""
        rivals = {name: self.learner.score(name) for name in self.learner.rivals()}
        return rivals | {"the choice rule": self.learner.score()}

    @cached_property
    def chosen(self) -> str:
        """The name of the model that is the answer."""
        return simplest(self.scores)

    @property
    def influenced(self) -> bool:
        """Whether, in the chosen model, it matters whom an agent heard."""
        return PLACEBO in self.scores and self.chosen in ("the voter model", "the choice rule")
