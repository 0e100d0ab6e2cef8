"""The finding on whether each belief agent's stubbornness κ can be recovered from its behaviour.

Each update is solved for κ = num / den. The speaker's true belief s takes the place of what the
listener read, so any error that remains is due to language:

    num = w (s − b) − (b' − b) (γ m + w)        den = (b' − b) − (1 − γ) (b₀ − b)

Here b and b' are the listener's belief before and after, b₀ is its prior, m is the evidence that it
has counted so far, w is the message's weight, and γ is the forgetting factor.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.section import ALL_RUNS, SPELLED_OUT, Section, grouped, labelled, some
from swaylab.analysis.stats.estimates import Estimate, estimate, ratio, spearman
from swaylab.numerics.arrays import Floats, evenly, widened
from swaylab.runner.replay import Replay
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.channels.base import channel_of
from swaylab.spec.registry import register

_INFORMATIVE = 0.05  # the median uses only steps in which speaker and listener differ by more
_EDGES = 4000  # a larger run gives the steps of an even sample of its listeners
_LEVELS = 16  # with more values of κ than this, listeners do not share one


@dataclass
class Evidence:
    """Evidence holds what one topic of one run says about one true value of κ."""

    entry: Entry
    topic: str
    kappa: float
    top: float  # Σ z · num, with z = s − b
    bottom: float  # Σ z · den
    solutions: Floats  # num / den, of the informative steps
    steps: int

    @property
    def faithful(self) -> bool:
        """Return whether the run used numbers only, so that κ must be recovered exactly."""
        return channel_of(self.entry.settings.channel).passes_numbers_unchanged()


def gather(journal: Journal, entry: Entry) -> list[Evidence]:
    """Replay a run, and solve its belief agents' steps for κ."""
    run = journal.load(entry)
    _, _, network, agents = run.phases[-1]
    levels = np.unique(agents.trait("kappa")[:, evenly(network.size, 1000)])
    if len(levels) > _LEVELS or network.degree.mean() > _EDGES:
        return []
    listeners = evenly(network.size, max(int(_EDGES / max(network.degree.mean(), 1)), 1))
    replay = Replay(journal, run)
    rows = []
    mind = next(mind for mind in replay.minds if mind.has_anchor())
    scored = widened(agents.llm_agents, run.width, False)
    for steps in replay.steps(listeners[mind.members[listeners]]):
        c = steps.columns
        topic, listener, speaker = map(steps.indices, ("topic", "listener", "speaker"))
        b = c["before"]
        moved = c["after"] - c["before"]
        z = steps.played.said.meant[topic, speaker] - b
        num = c["weight"] * z - moved * (c["decay"] * c["count"] + c["weight"])
        den = moved - (1 - c["decay"]) * (replay.state.prior[topic, listener] - b)
        direct = (c["topic"] == c["via"]) & ~np.isnan(z) & ~scored[speaker]
        rows.append(np.array([mind.anchor(topic, listener).own, topic, z, num, den])[:, direct])
    table = np.hstack([np.empty((5, 0)), *rows])
    found = []
    for index, name in enumerate(topic.name for topic in run.topics):
        for kappa in np.unique(table[0, table[1] == index]).tolist():
            _, _, z, num, den = table[:, (table[0] == kappa) & (table[1] == index)]
            kept = (np.abs(z) > _INFORMATIVE) & (den != 0)
            sums = z @ num, z @ den, num[kept] / den[kept], len(z)
            found.append(Evidence(entry, name, kappa, *sums))
    return found


def _family(found: Evidence) -> tuple[tuple[str, object], ...]:
    """Return a key that is equal for runs that differ only in κ, and so can be pooled."""
    entry = found.entry
    channel, belief = entry.settings.channel, entry.settings.belief
    levels = entry.swept.items()
    swept = {key.rpartition(".")[2]: value for key, value in levels if "kappa" not in key + value}
    named = channel.model_dump(
        include={"kind", "profile", "generator", "appraiser", "correction", "calibration"}
    )
    named |= {"gamma": belief.gamma, "forgetting": belief.forgetting, "control": entry.control}
    return tuple((swept | named | {"topic": found.topic}).items())


def _median(found: list[Evidence]) -> float:
    solutions = np.concatenate([each.solutions for each in found])
    return float(np.median(solutions)) if len(solutions) else math.nan


def pooled(found: list[Evidence]) -> Estimate:
    """Return κ as a ratio of sums, with Fieller's interval over seeds."""
    by_seed = grouped(found, lambda each: each.entry.seed).values()
    return ratio(*np.array([np.sum([(e.top, e.bottom) for e in same], 0) for same in by_seed]).T)


def _runs_to_examine(observed: StudyMeasures) -> list[Entry]:
    """Return the runs to examine. Runs with numbers only are used only if the study varies κ."""
    entries = {
        run.entry.run: run.entry
        for run in observed.runs
        if any(mind.has_anchor() for mind in run.minds.values())
    }
    return [
        entry
        for entry in entries.values()
        if not channel_of(entry.settings.channel).passes_numbers_unchanged()
        or any("kappa" in f"{key} {value}" for key, value in entry.values.items())
    ]


@register("recovery")
class Recovery(Analysis):
    """Recovery estimates each agent's stubbornness from its updates, and compares it with κ."""

    position = 200

    def applies(self, observed: StudyMeasures) -> bool:
        return bool(_runs_to_examine(observed))

    def find(self, observed: StudyMeasures) -> Section:
        section = Section("recovery", "Can stubbornness (κ) be recovered from behaviour?")
        # With numbers only this is a self-check, which is shown only on request.
        varies_kappa = any("kappa" in str(run.entry.values) for run in observed.runs)
        section.aside = not varies_kappa or all(run.faithful for run in observed.runs)
        found = [e for entry in _runs_to_examine(observed) for e in gather(observed.journal, entry)]
        families = grouped(found, _family)
        varying = {key for family in families for key, _ in set(family) - set(next(iter(families)))}
        points = []
        for family, members in families.items():
            name = ", ".join(f"{key}={value}" for key, value in family if key in varying)
            rows = _rows(name, members)
            summary = _summary(rows, members)
            section.rows += rows
            section.details.setdefault("summary", []).append(summary)
            section.sentences += [labelled(name, each) for each in _sentence(summary, members)]
            points += [
                {"series": name or ALL_RUNS, "kappa": row["kappa"], "estimator": how, "estimate": x}
                for row in rows
                for how, x in (("pooled", row["pooled"].mean), ("median", row["median"]))
                if row["kappa"] > 0 and x > 0
            ]
            lead = f"{name}: " if name else ""
            if vague := [f"{row['kappa']:g}" for row in rows if row["identified"] is False]:
                section.warnings.append(
                    f"{lead}κ = {', '.join(vague)} cannot be identified from these runs: the "
                    "estimate is not positive, or its interval is unbounded or wider than itself."
                )
            if members[0].entry.settings.belief.gamma == 1 and not members[0].faithful:
                late = "Without forgetting, late rounds say little about κ."
                section.warnings.append(lead + late)
        section.sentences = some(section.sentences, 2 * SPELLED_OUT)
        section.warnings = some(section.warnings)
        if not (varies_kappa or observed.has_published("recovery")):
            # The study did not ask about κ, so these limits do not belong on its first screen.
            section.sentences += section.warnings
            section.warnings = []
        section.method = (
            "Stubbornness κ was recovered from the agents' updates by a pooled ratio estimator, "
            "with Fieller's interval over seeds."
        )
        if any(each.faithful for each in found):
            section.sentences.append(
                "With numbers only, κ is always recovered, so this is a self-check, not a result."
            )
        if observed.has_published("recovery") and not observed.has_published("outcome"):
            section.answer = some(section.sentences, 2)
        section.chart("recovery", points if len({p["kappa"] for p in points}) > 1 else [])
        return section


def _rows(name: str, found: list[Evidence]) -> list[dict[str, Any]]:
    """Return a row of the table for each true value of κ in one family of runs."""
    rows = []
    for kappa, same in sorted(grouped(found, lambda each: each.kappa).items()):
        value = pooled(same)
        identified = value.high - value.low <= value.mean or abs(value.mean - kappa) < 1e-6
        row = {"condition": name or "all", "kappa": kappa, "runs": value.runs, "pooled": value}
        row |= {"median": _median(same), "identified": identified if value.runs > 1 else None}
        rows.append(row)
    return rows


def _rank_within_a_seed(found: list[Evidence]) -> Estimate:
    by_seed = grouped(found, lambda each: each.entry.seed).values()
    return estimate(spearman(*np.array([(e.kappa, _median([e])) for e in s]).T) for s in by_seed)


def _summary(rows: list[dict[str, Any]], found: list[Evidence]) -> dict[str, Any]:
    """Return each estimator's relative error, and its rank correlation with the true κ."""
    kappas, *estimates = np.array([(r["kappa"], r["pooled"].mean, r["median"]) for r in rows]).T
    by_name = dict(zip(("pooled", "median"), estimates, strict=True))
    errors = {how: abs(x - kappas)[kappas > 0] / kappas[kappas > 0] for how, x in by_name.items()}
    return {
        "condition": rows[0]["condition"],
        "events_kept": sum(len(e.solutions) for e in found) / sum(e.steps for e in found),
        "spearman_by_seed": _rank_within_a_seed(found).mean,
        **{f"{how}_error": estimate(each).mean for how, each in errors.items()},
        **{f"{how}_spearman": spearman(kappas, x) for how, x in by_name.items()},
    }


def _sentence(summary: dict[str, Any], found: list[Evidence]) -> list[str]:
    _, kept, by_seed, pooled_error, median_error, pooled_rank, median_rank = summary.values()
    sentence = (
        f"stubbornness was recovered with a relative error of {pooled_error:.0%} by the pooled "
        f"estimator, and of {median_error:.0%} by the median of single updates ({kept:.0%} of "
        "updates were informative)."
    )
    if not math.isnan(pooled_rank + median_rank + by_seed):
        sentence += (
            f" The rank correlation with the true κ is {pooled_rank:.2f} for the pooled estimator. "
            f"For the median it is {median_rank:.2f} over all seeds, and "
            f"{_rank_within_a_seed(found)} within a seed."
        )
    return [] if math.isnan(pooled_error + median_error) else [sentence]
