"""Reading stubbornness back from behaviour.

Each step is solved for κ with the speaker's hidden belief s in place of the evidence, so that the
error left belongs to the channel:

    num = w (s − b) − (b' − b) (γ m + w)        den = (b' − b) − (1 − γ) (b₀ − b)
"""

import math
from dataclasses import dataclass

import numpy as np

from swaylab.analysis.measures import evenly
from swaylab.analysis.section import SPELLED_OUT, Section, frame, grouped
from swaylab.analysis.stats import Estimate, estimate, ratio, spearman
from swaylab.dynamics.arrays import Floats
from swaylab.simulation import replay
from swaylab.store.journal import Entry, Journal

_INFORMATIVE = 0.05  # the median uses only steps in which speaker and listener differ by more
_EDGES = 4000  # a larger run gives the steps of an even sample of its listeners
_LEVELS = 16  # with more values of κ than this, listeners do not share one


@dataclass
class Evidence:
    """What one run says about one value of κ."""

    entry: Entry
    kappa: float
    top: float  # Σ z · num, with z = s − b
    bottom: float
    solutions: Floats  # num / den, of the informative steps
    steps: int


def gather(journal: Journal, entry: Entry) -> list[Evidence]:
    run = journal.load(entry)
    kappas, network = run.phases[-1].agents.kappa, run.phases[-1].network
    levels = np.unique(kappas[:, evenly(network.size, 1000)])
    if len(levels) > _LEVELS or network.degree.mean() > _EDGES:
        return []
    listeners = evenly(network.size, max(int(_EDGES / max(network.degree.mean(), 1)), 1))
    rows = []
    for steps in replay.steps(journal, run, listeners):
        c, (topic, listener, speaker) = (
            steps.columns,
            map(steps.indices, ("topic", "listener", "speaker")),
        )
        b, moved = c["before"], c["after"] - c["before"]
        z = steps.record.opinion[topic, speaker] - b
        num = c["weight"] * z - moved * (c["decay"] * c["count"] + c["weight"])
        den = moved - (1 - c["decay"]) * (steps.world.beliefs.prior[topic, listener] - b)
        direct = (c["topic"] == c["via"]) & ~np.isnan(z) & ~steps.world.context[speaker]
        rows.append(np.array([steps.world.beliefs.kappa[topic, listener], z, num, den])[:, direct])
    table, found = np.hstack([np.empty((4, 0)), *rows]), []
    for kappa in np.unique(table[0]).tolist():
        _, z, num, den = table[:, table[0] == kappa]
        kept = (np.abs(z) > _INFORMATIVE) & (den != 0)
        found.append(Evidence(entry, kappa, z @ num, z @ den, num[kept] / den[kept], len(z)))
    return found


def _family(entry: Entry) -> tuple[tuple[str, object], ...]:
    """Runs that share these settings share a channel, and are pooled."""
    channel, belief = entry.settings.channel, entry.settings.belief
    named = channel.model_dump(
        include={"kind", "profile", "generator", "appraiser", "correction", "calibration"}
    )
    return (
        *named.items(),
        ("gamma", belief.gamma),
        ("forgetting", belief.forgetting),
        ("control", entry.control),
    )


def _median(found: list[Evidence]) -> float:
    solutions = np.concatenate([each.solutions for each in found])
    return float(np.median(solutions)) if len(solutions) else math.nan


def _pooled(found: list[Evidence]) -> Estimate:
    return ratio(np.array([each.top for each in found]), np.array([each.bottom for each in found]))


def recovery(journal: Journal, entries: list[Entry]) -> Section:
    section = Section("recovery", "Stubbornness read back")
    found = [each for entry in entries for each in gather(journal, entry)]
    families = grouped(found, lambda each: _family(each.entry))
    varying = {key for family in families for key, _ in set(family) - set(next(iter(families)))}
    points = []
    for family, members in families.items():
        name = ", ".join(f"{key}={value}" for key, value in family if key in varying)
        lead = f"{name}: " * bool(name)
        levels = dict(sorted(grouped(members, lambda each: each.kappa).items()))
        kappas, pooled = np.array(list(levels)), [_pooled(each) for each in levels.values()]
        found_by = {
            "pooled": np.array([each.mean for each in pooled]),
            "median": np.array(list(map(_median, levels.values()))),
        }
        errors = {
            k: estimate(np.abs(v - kappas)[kappas > 0] / kappas[kappas > 0]).mean
            for k, v in found_by.items()
        }
        ranks = {key: spearman(kappas, values) for key, values in found_by.items()}
        by_seed = estimate(
            spearman(np.array([e.kappa for e in each]), np.array([_median([e]) for e in each]))
            for each in grouped(members, lambda each: each.entry.seed).values()
        )
        kept = sum(len(each.solutions) for each in members) / sum(each.steps for each in members)
        for kappa, value, median in zip(levels, pooled, found_by["median"].tolist(), strict=True):
            identified = value.mean > 0 and not value.high - value.low > value.mean
            section.rows.append(
                {
                    "condition": name or "all",
                    "kappa": kappa,
                    "runs": value.runs,
                    "pooled": value,
                    "median": median,
                    "identified": identified if value.runs > 1 else None,
                }
            )
            points += [
                {
                    "series": name or "all runs",
                    "kappa": kappa,
                    "estimator": estimator,
                    "estimate": number,
                }
                for estimator, number in (("pooled", value.mean), ("median", median))
                if kappa > 0 and number > 0
            ]
        summary = {
            "condition": name or "all",
            "events_kept": kept,
            "spearman_by_seed": by_seed.mean,
        }
        summary |= {f"{k}_error": v for k, v in errors.items()} | {
            f"{k}_spearman": v for k, v in ranks.items()
        }
        section.details.setdefault("summary", []).append(summary)
        if not math.isnan(errors["pooled"]):
            section.sentences.append(
                f"{lead}κ comes back with a relative error of {errors['pooled']:.2f} by the pooled "
                f"estimator, and {errors['median']:.2f} by the median of {kept:.0%} of events."
                + (
                    f" Spearman is {ranks['pooled']:.2f} pooled; "
                    f"for the median, {ranks['median']:.2f} over "
                    f"all seeds and {by_seed} by seed."
                    if len(kappas) > 2
                    else ""
                )
            )
        if vague := [
            f"{r['kappa']:g}" for r in section.rows[-len(levels) :] if r["identified"] is False
        ]:
            section.warnings.append(
                f"{lead}κ = {', '.join(vague)} cannot be "
                "identified from these runs: the estimate is "
                "not positive, or its interval is wider than itself."
            )
        if all(value.runs == 1 for value in pooled):
            section.sentences.append(f"{lead}One run gives no interval; add seeds to judge this.")
        if dict(family)["gamma"] == 1 and dict(family)["kind"] != "exact":
            section.warnings.append(f"{lead}Without forgetting, κ is only weakly identified.")
    del section.sentences[2 * SPELLED_OUT :], section.warnings[SPELLED_OUT:]
    if any(dict(family)["kind"] == "exact" for family in families):
        section.sentences.append(
            "On the exact channel this is true by construction: a self-check, not a result."
        )
    section.data |= {"recovery": frame(points)} if len({p["kappa"] for p in points}) > 1 else {}
    return section
