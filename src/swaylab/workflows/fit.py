"""Comparing opinion models on held-out runs, for each model and topic."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from swaylab.analysis.section import Findings, Section, plain
from swaylab.analysis.stats.estimates import Estimate, around, average, estimate
from swaylab.analysis.stats.rollout import MODELS, Panel
from swaylab.channel.registry import channel_of
from swaylab.dynamics import chance
from swaylab.dynamics.arrays import Floats, Matrix
from swaylab.errors import InputError
from swaylab.files.text import count
from swaylab.minds.registry import judged
from swaylab.store.journal import Journal

_FOLDS = 5
_WEIGHT_CLASSES = 6
_LEAST_GAIN = 0.03  # a judge's noise alone can make an attractor look this much better
_MOST_OPINIONS = 50_000_000


@dataclass
class Fit:
    generator: str
    topic: str
    runs: list[tuple[Floats, Matrix]] = field(default_factory=list)
    stated: list[Floats] = field(default_factory=list)  # self-weights, NaN where none was stated
    errors: dict[str, list[Floats]] = field(default_factory=dict)  # held out, by model and run
    parameters: dict[str, Floats] = field(default_factory=dict)
    covariances: dict[str, Floats] = field(default_factory=dict)

    def solve(self) -> None:
        order = chance.permutation(chance.stream(0, "folds"), len(self.runs))
        self.errors = {model: [] for model in MODELS}
        for fold in np.array_split(order, min(_FOLDS, len(order))):
            train = Panel.of([run for index, run in enumerate(self.runs) if index not in fold])
            test = Panel.of([self.runs[index] for index in fold])
            for model, errors in self.errors.items():
                errors += np.split(
                    test.final_errors(train.fit(model)), np.flatnonzero(np.diff(test.run)) + 1
                )
        panel = Panel.of(self.runs)
        self.parameters = {model: panel.fit(model) for model in MODELS}
        self.covariances = {
            model: panel.covariance(p, model) for model, p in self.parameters.items()
        }

    def rmse(self, model: str) -> float:
        return math.sqrt(average(np.concatenate(self.errors[model]) ** 2))

    def _interval(self, value: float, slopes: Any, covariance: Floats) -> Estimate:
        error = math.sqrt(max(np.array(slopes) @ covariance @ np.array(slopes), 0))
        return around(float(value), error, len(self.runs)).within(0, 1)

    def terms(self, model: str) -> dict[str, Estimate | None]:
        (a, c, u, v), covariance = self.parameters[model], self.covariances[model]
        d = u + v
        terms: dict[str, Estimate | None] = {
            name: self._interval(value, slopes, covariance)
            for name, value, slopes in (
                ("a", a, [1, 0, 0, 0]),
                ("c", c, [0, 1, 0, 0]),
                ("d", d, [0, 0, 1, 1]),
            )
        }
        theta = self._interval(u / d, [0, 0, v / d**2, -u / d**2], covariance) if d > 1e-5 else None
        return terms | {"theta": theta}

    def has_attractor(self) -> bool:
        """Only if it lowers the held-out error by a margin, and reliably over runs."""
        without, with_ = (
            [average(run**2) for run in self.errors[model]] for model in ("fj", "full")
        )
        gain = estimate(np.subtract(without, with_))
        margin = self.rmse("fj") - self.rmse("full")
        return bool(
            margin > max(_LEAST_GAIN * self.rmse("fj"), 1e-4)
            and gain.p < 0.1
            and self.terms("full")["theta"]
        )

    def self_weights(self) -> list[dict[str, Any]]:
        """The weight that agents gave themselves, for each weight that their prompt stated."""
        stated = np.nan_to_num(np.concatenate(self.stated), nan=-1)
        levels, classes = np.unique(stated, return_inverse=True)
        if len(levels) > _WEIGHT_CLASSES:
            edges = np.unique(np.quantile(stated, np.linspace(0, 1, _WEIGHT_CLASSES + 1)[1:-1]))
            classes = np.unique(np.digitize(stated, edges, right=True), return_inverse=True)[1]
        panel = Panel.of(self.runs, classes)
        p = panel.fit("full")
        covariance, rows = panel.covariance(p, "full"), []
        for index in range(len(p) - 3):
            slopes = -np.array([i == index or i >= len(p) - 3 for i in range(len(p))], float)
            level = round(float(stated[classes == index].mean()), 6)
            rows.append(
                {
                    "stated": level if level >= 0 else None,
                    "fitted": self._interval(1 + slopes @ p, slopes, covariance),
                }
            )
        return rows


def fit_all(journal: Journal) -> tuple[list[Fit], list[str]]:
    fits: dict[tuple[str, str], Fit] = {}
    skipped = size = 0
    for entry in journal.entries():
        settings, played = entry.settings, journal.played(entry.run)
        if (
            played < 2
            or settings.interventions
            or len(entry.phases) > 1
            or entry.control == "swapped"
        ):
            skipped += 1
            continue
        _, _, network, agents = journal.load(entry).phases[0]
        if (size := size + played * agents.prior.size) > _MOST_OPINIONS or network.speakers is None:
            raise InputError(
                f"{journal.folder} is too large to fit. Fit a pilot with fewer agents."
            )
        opinions = np.array([journal.round(entry.run, number).opinion for number in range(played)])
        channel = settings.channel
        models = " + ".join(
            sorted({kind["generator"] or channel.generator for kind in agents.kinds})
        )
        stand_in = channel_of(channel).stand_in(channel)
        generator = stand_in.name if stand_in else models
        stated = judged(agents) & settings.context.weighted
        for index, topic in enumerate(settings.held):
            if np.isnan(opinions[0, index] + opinions[1:, index]).all():
                continue
            fit = fits.setdefault((generator, topic.name), Fit(generator, topic.name))
            fit.runs.append((opinions[:, index], network.trust()))
            fit.stated.append(np.where(stated, agents.trait("self_weight")[index], np.nan))
    usable = [fit for fit in fits.values() if len(fit.runs) > 1]
    if not usable:
        raise InputError(
            f"{journal.folder}: to hold runs out, a fit needs at least two runs of one model and "
            "topic, without interventions. Add seeds."
        )
    for fit in usable:
        fit.solve()
    notes = [
        f"{f.topic} has only one run and is left out." for f in fits.values() if len(f.runs) < 2
    ]
    if skipped:
        why = "with interventions, swapped sides or no second round"
        notes.insert(0, f"{count(skipped, 'run')} {why} are left out.")
    return usable, notes


def _section(fit: Fit) -> Section:
    section = Section(
        f"{fit.generator}: {fit.topic}",
        f"{fit.topic} ({fit.generator}), {count(len(fit.runs), 'run')}",
    )
    section.rows = [
        {"model": model, "rmse": fit.rmse(model), **fit.terms(model)} for model in MODELS
    ]
    best = min(MODELS, key=lambda model: round(fit.rmse(model), 4))
    section.sentences.append(
        f"On held-out runs, {best} forecasts final "
        f"opinions best: RMSE {fit.rmse(best):.3f}, against "
        f"{fit.rmse('no-change'):.3f} for no change."
    )
    terms, weights = fit.terms("full"), fit.self_weights()
    section.sentences.append(
        "Opinions are drawn to an attractor at θ = "
        f"{terms['theta']}, with weight {terms['d']:.3f} a round."
        if fit.has_attractor()
        else "There is no evidence of an attractor: adding "
        "one does not reliably lower the held-out error."
    )
    for row in weights:
        who = (
            "With no weight stated, agents"
            if row["stated"] is None
            else f"Agents told to give themselves {row['stated']:.2f}"
        )
        section.sentences.append(f"{who} kept {row['fitted']} of their last opinion.")
    flat = [
        {
            "stated": r["stated"],
            "fitted": r["fitted"].mean,
            "low": r["fitted"].low,
            "high": r["fitted"].high,
        }
        for r in weights
    ]
    section.details = {
        "attractor": terms["theta"].mean if fit.has_attractor() and terms["theta"] else None,
        "self_weights": flat,
    }
    return section


def compare(journal: Journal) -> tuple[Findings, dict[str, Any]]:
    """The findings, and the same as JSON. Over several fits, a parameter is keyed by fit."""
    fits, notes = fit_all(journal)
    sections = [_section(fit) for fit in fits]
    tables = {s.name: {row.pop("model"): row for row in s.table().to_dicts()} for s in sections}
    models = next(iter(tables.values()))
    if len(fits) > 1:
        models = {
            model: {
                key: {name: table[model].get(key) for name, table in tables.items()}
                for key in ("a", "c", "d", "theta")
            }
            | {
                "rmse": math.sqrt(
                    average(np.concatenate([e for fit in fits for e in fit.errors[model]]) ** 2)
                )
            }
            for model in MODELS
        }
    each = [
        {
            "generator": fit.generator,
            "topic": fit.topic,
            "runs": len(fit.runs),
            "models": tables[s.name],
            **s.details,
        }
        for fit, s in zip(fits, sections, strict=True)
    ]
    return Findings("Opinion models on held-out runs", notes, sections), plain(
        {"models": models, "fits": each, "notes": notes}
    )


def forecast(fit: Fit, runs: list[tuple[Floats, Matrix]], rounds: int) -> Estimate:
    """A run's final mean, with a band for the fit's uncertainty, the runs, and held-out error."""
    model = "full" if fit.has_attractor() else "fj"
    panel, p = Panel.of(runs), fit.parameters[model]
    x, slopes = panel.start, np.zeros((len(panel.start), len(p)))
    for x, slopes in panel.roll(p, rounds, True):  # noqa: B007
        pass
    means, slope = np.bincount(panel.run, x) / np.bincount(panel.run), slopes.mean(0)
    missed = np.array([average(run) for run in fit.errors[model]])
    variance = slope @ fit.covariances[model] @ slope + means.var() + average(missed**2)
    return around(float(means.mean()), math.sqrt(variance), len(fit.runs)).within(0, 1)
