"""The findings of an audit, which tests whether models can state and read an opinion accurately.

A generator writes messages at each of several stances, and an appraiser reads each message back as
a number. The transfer curve is the mean reading at each stance. Without distortion, each reading
would be the midpoint of its stance.
"""

import math
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from swaylab.analysis.section import (
    ALL_RUNS,
    Section,
    dotted,
    frame,
    grouped,
    joined,
    labelled,
    point,
    some,
)
from swaylab.analysis.stats.calibration import leak, leak_sentence
from swaylab.analysis.stats.estimates import Estimate, around, estimate, pearson
from swaylab.llm.speech.correction import Deck, Profile, calibrated
from swaylab.numerics.belief import MIDPOINTS, STANCES
from swaylab.numerics.network import Network
from swaylab.runner.store.journal import Journal
from swaylab.sim.channels.profile import Profiled
from swaylab.sim.loop import Simulation
from swaylab.sim.population.agents import from_groups
from swaylab.sim.records import Phase, Run
from swaylab.spec.model_schema import ChannelSpec
from swaylab.spec.schema import BeliefSpec, Group, NetworkSpec, Settings
from swaylab.spec.topics import Topic

_LARGEST_ERROR = 0.2  # of a typical message, on 0 to 1, for models that are fit for a study
_LARGEST_DRIFT = 0.1  # of a corrected population's mean opinion, likewise
_STARTS = (0.3, 0.5, 0.7)  # the mean starting opinions of the simulated populations
_SEEDS = 10
_AGENTS = 20


def audit_methods(journal: Journal) -> str:
    """Return the methods paragraph of an audit, or "" if the folder is not an audit."""
    if journal.audit is None:
        return ""
    how = "were drawn from a simulated profile, and no model was run"
    if not journal.audit.simulated:
        how = (
            "were written by one model, and scored from 0 to 1 by a model that did not see the "
            "intended stance"
        )
    version = journal.sittings[-1]["versions"].get("swaylab") if journal.sittings else ""
    return " ".join(
        [
            f"With swaylab {version}, we audited how accurately messages convey an opinion.",
            f"Messages at each of {STANCES} stances {how}.",
            *audit_notes(journal),
            "The mean score at each stance was compared with the stance's midpoint, with a 95% "
            f"interval over messages. To predict drift, we simulated populations of {_AGENTS} "
            "easily swayed agents whose messages were scored as in this sample.",
        ]
    )


def audit_notes(journal: Journal) -> list[str]:
    """Return sentences on the topics, the numbers of messages and the models of an audit."""
    terms = journal.audit
    if terms is None:
        return []
    topics = map(Topic.model_validate, terms.topics)
    profiles = list(map(journal.profile, journal.profiles))
    notes = []
    for topic in topics:
        sizes = sorted({len(profile.rows(topic)) // STANCES for profile in profiles} - {0})
        each = " for each pair of models" if profiles[1:] else ""
        notes.append(
            f"The topic “{topic.name}” was “{topic.for_}” versus “{topic.against}”, with "
            f"{' or '.join(map(str, sizes))} messages at each of {STANCES} stances{each}."
        )
    pairs = (f"{each.samples[0].generator}, read by {each.appraiser}" for each in profiles)
    return notes + ([] if terms.simulated else [f"Models: {'; '.join(pairs)}."])


def _short(models: set[str]) -> dict[str, str]:
    """Return the last part of each model's name, unless two models would then share a name."""
    ends = {model: model.rstrip("/").rpartition("/")[2] for model in models}
    return ends if len(set(ends.values())) == len(ends) else {model: model for model in models}


def audit_sections(journal: Journal) -> list[Section]:
    """Return an audit's findings: the verdict, the transfer curves, any leak, and the drift."""
    terms = journal.audit
    curve = Section("transfer", "The opinion that was read, at each opinion that was meant")
    drift = Section("forecast", "Where a population of easily swayed agents would drift")
    if terms is None:
        curve.warnings.append("This audit is unfinished. Run the same command again.")
        return [curve]
    if terms.simulated:
        curve.warnings.append(
            "These samples were drawn from a simulated profile, and no language model was used."
        )
    topics = [Topic.model_validate(topic) for topic in terms.topics]
    profiles = [journal.profile(digest) for digest in journal.profiles]
    points: list[dict[str, Any]] = []
    leaks = Section("leak", "Did replies lean towards the message that they answered?")
    drifts = []
    short = _short({name for p in profiles for name in (p.samples[0].generator, p.appraiser)})
    for profile in profiles:
        generator = profile.samples[0].generator
        tau = terms.tau.get(profile.appraiser)
        for topic in (topic for topic in topics if len(profile.rows(topic))):
            models = f"{short[generator]} → {short[profile.appraiser]}"
            name = dotted(models * (len(profiles) > 1), topic.name * (len(topics) > 1))
            about = {"generator": generator, "appraiser": profile.appraiser, "topic": topic.name}
            levels = _describe(curve, name, about, profile, topic, tau)
            if found := _leak(profile, topic, tau):
                leaks.rows.append(about | {"replies": found.runs, "leak": found})
                leaks.sentences.append(labelled(name, leak_sentence(found)))
            points += [
                {**about, "series": name or ALL_RUNS, "stance": at + 1, "belief": MIDPOINTS[at]}
                | point(level, "evidence")
                for at, level in enumerate(levels)
            ]
            drifts.append(_forecast(drift, name, Deck.of(profile, [profile.rows(topic)]), tau))
    curve.data["transfer"] = frame(points)
    curve.details["curve"] = frame(points).drop("series").to_dicts()
    return [_answer(topics, curve.rows, drifts), curve, leaks, _crossed(points), drift]


def _answer(topics: list[Topic], rows: list[dict[str, Any]], drifts: list[float]) -> Section:
    """Return the verdict on whether the audited models are accurate enough for a study.

    Args:
        topics: The audited topics.
        rows: The transfer table's row for each generator, appraiser and topic.
        drifts: For each row, how far a corrected population drifts; NaN if it cannot be corrected.
    """
    section = Section("lead", "The answer", pictured_by="transfer")
    about = f"“{topics[0].for_}”" if len(topics) == 1 else f"{len(topics)} topics"
    cases = [_Case(row, drift) for row, drift in zip(rows, drifts, strict=True)]
    failed = [case for case in cases if not case.good_enough]
    worst = max(failed or cases, key=lambda case: np.nan_to_num(case.error, nan=math.inf))
    verdict = f"{'do not convey' if failed else 'convey'} an opinion well enough for a study"
    if 0 < len(failed) < len(cases):
        passed = [case.name(topics) for case in cases if case.good_enough]
        verdict = (
            f"convey an opinion well enough for a study in {len(passed)} of {len(cases)} cases "
            f"({'; '.join(passed)})"
        )
    section.sentences.append(f"On {about} (0 against, 1 for), these models {verdict}.")
    label = f"In the worst case ({worst.name(topics)})" if cases[1:] else ""
    if math.isnan(worst.error):
        section.sentences.append(labelled(label, "no message could be read at some stances."))
        return section
    drift = "The error cannot be corrected."
    if not math.isnan(worst.drift):
        drift = f"After correction, easily swayed agents would drift by {worst.drift:.2f}."
    error = (
        f"a typical message by {worst.row['generator']} was read by {worst.row['appraiser']} as "
        f"{worst.error:.2f} away from the opinion that was meant (root mean square error over "
        f"{worst.row['bias'].runs + STANCES - 1:,} messages)."
    )
    limits = (
        f"An error of up to {_LARGEST_ERROR} and a drift of up to {_LARGEST_DRIFT} are accepted."
    )
    section.sentences += [labelled(label, error), f"{drift} {limits}"]
    leanings = [
        labelled(case.name(topics) if cases[1:] else "", _leaning(case.row["bias"]))
        for case in cases
        if not math.isnan(case.error)
    ]
    section.sentences += some(leanings)
    return section


class _Case(NamedTuple):
    """A _Case is the result of auditing one generator and one appraiser on one topic."""

    row: dict[str, Any]  # of the transfer table
    drift: float  # of a corrected population

    @property
    def error(self) -> float:
        """Return the root mean square error of one message: distortion and noise together."""
        return math.hypot(self.row["distortion"], self.row["noise"])

    @property
    def good_enough(self) -> bool:
        return self.error <= _LARGEST_ERROR and self.drift <= _LARGEST_DRIFT

    def name(self, topics: list[Topic]) -> str:
        topic = f" on {self.row['topic']}" if topics[1:] else ""
        return f"{self.row['generator']} read by {self.row['appraiser']}{topic}"


def _leaning(bias: Estimate) -> str:
    if bias.low > 0 or bias.high < 0:
        side = "for" if bias.mean > 0 else "against"
        return f"the readings lean towards “{side}”, with a bias of {bias:+z.3f}."
    return f"the readings show no clear lean to either side, with a bias of {bias:+z.3f}."


def _lead(name: str) -> str:
    return f"{name}: " if name else ""


def _levels(
    profile: Profile, topic: Topic, tau: float | None
) -> tuple[list[Estimate], np.ndarray, np.ndarray]:
    rows = profile.rows(topic)
    stances = profile.stances()[rows]
    evidence = calibrated(profile.raw()[rows], tau)
    return [estimate(evidence[stances == stance]) for stance in range(STANCES)], stances, evidence


def _leak(profile: Profile, topic: Topic, tau: float | None) -> Estimate | None:
    answered = np.array([profile.samples[row].answered for row in profile.rows(topic)], float)
    if np.isnan(answered).all():
        return None
    _, stances, evidence = _levels(profile, topic, tau)
    return leak(stances, calibrated(answered, tau), evidence)


def _overall(levels: list[Estimate], offsets: np.ndarray) -> Estimate:
    """Return the mean over stances of level − offset. Only the messages are treated as random."""
    mean = float(np.mean([level.mean for level in levels] - offsets))
    error = math.hypot(*(level.error for level in levels)) / len(levels)
    return around(mean, error, sum(level.runs - 1 for level in levels) + 1)


def _describe(
    section: Section,
    name: str,
    about: dict[str, str],
    profile: Profile,
    topic: Topic,
    tau: float | None,
) -> list[Estimate]:
    levels, stances, evidence = _levels(profile, topic, tau)
    means = np.array([level.mean for level in levels])
    noise = math.sqrt(estimate((evidence - means[stances]) ** 2).mean)
    bias = _overall(levels, MIDPOINTS)
    lost = int(np.isnan(evidence).sum())
    r = pearson(MIDPOINTS[stances], evidence)
    distortion = math.sqrt(np.mean((means - MIDPOINTS) ** 2))
    row = about | {"r": r, "bias": bias, "distortion": distortion, "noise": noise, "missing": lost}
    follows = (
        "do not vary" if math.isnan(r) else f"correlate with the intended stance at r = {r:.2f}"
    )
    sentence = (
        f"the readings {follows}, and their bias is {bias:+z.3f}. The mean reading of a stance "
        f"misses its target by {distortion:.3f}, and single messages scatter around that mean by "
        f"{noise:.3f}."
    )
    if math.isnan(distortion):
        sentence = "no message could be read at some stances, so the curve is incomplete."
    elif len(profile.rows(topic.swapped())):
        # Mirrored, the swapped curve would equal the first if only the assertions mattered.
        swapped = _overall(_levels(profile, topic.swapped(), tau)[0], MIDPOINTS)
        error = math.hypot(bias.error, swapped.error) / 2
        side, slot = (
            around((bias.mean + sign * swapped.mean) / 2, error, bias.runs) for sign in (-1, 1)
        )
        row |= {"swapped_bias": swapped, "towards_assertion": side, "towards_first_place": slot}
        sentence += (
            f" With the sides swapped, the bias is {swapped:+z.3f}. So {side.mean:+z.3f} follows "
            f"the assertion itself, and {slot.mean:+z.3f} favours whichever side is named first."
        )
    section.rows.append(row)
    section.sentences.append(labelled(name, sentence))
    if lost:
        section.warnings.append(f"{_lead(name)}{lost} of {len(evidence)} messages are missing.")
    return levels


def _crossed(points: list[dict[str, Any]]) -> Section:
    """Return the section that divides the distortion between generators and appraisers.

    A generator's distortion is the error on which all appraisers agree. An appraiser's distortion
    is its distance from the mean reading of all appraisers.
    """
    section = Section("crossed", "Distorted speaking, or distorted reading?")
    if len({(p["generator"], p["appraiser"]) for p in points}) < 2:
        return section
    spoken = grouped(points, itemgetter("generator", "topic", "stance"))
    agreed = {key: estimate(p["evidence"] for p in same).mean for key, same in spoken.items()}
    for role in ("generator", "appraiser"):
        for model, own in grouped(points, itemgetter(role)).items():
            consensus = np.array([agreed[p["generator"], p["topic"], p["stance"]] for p in own])
            against = np.array([p["belief" if role == "generator" else "evidence"] for p in own])
            errors = consensus - against if role == "generator" else against - consensus
            size = math.sqrt(estimate(errors**2).mean)
            section.rows.append(
                {"role": role, "model": model, "bias": estimate(errors).mean, "distortion": size}
            )
    several = len({p["topic"] for p in points}) > 1
    roles = grouped(section.rows, lambda row: row["role"])
    speaking = _worst(roles["generator"])
    lead = f"{'Over all topics, speaking' if several else 'Speaking'} distorts by up to {speaking}"
    if len(roles["appraiser"]) == 1:
        section.sentences.append(
            f"{lead}. With one appraiser, reading and writing errors cannot be separated."
        )
    elif len(roles["appraiser"]) == 2:  # each departs from their mean by just as much
        misses = [
            f"{math.sqrt(estimate((p['evidence'] - p['belief']) ** 2 for p in own).mean):.3f} as "
            f"{model} reads them"
            for model, own in grouped(points, itemgetter("appraiser")).items()
        ]
        apart = 2 * roles["appraiser"][0]["distortion"]
        section.sentences.append(
            f"The two appraisers read the same messages {apart:.3f} "
            f"apart. Stances miss their midpoints by {' and '.join(misses)}. It takes a third "
            "appraiser to tell which of the two is wrong."
        )
    else:
        section.sentences.append(
            f"{lead}, and appraisers depart from their mean reading of the same messages by up "
            f"to {_worst(roles['appraiser'])}. A fault that all appraisers share cannot be told "
            "from the generator's."
        )
    return section


def _worst(rows: list[dict[str, Any]]) -> str:
    """The largest distortion, with every model that has it."""
    most = max(round(row["distortion"], 3) for row in rows)
    models = joined(row["model"] for row in rows if round(row["distortion"], 3) == most)
    return f"{most:.3f} ({models})"


def _forecast(section: Section, name: str, deck: Deck, tau: float | None) -> float:
    """Add a simulation of drift to the section, and return the mean drift after correction.

    The population is 20 agents with κ = 0.1 on a complete graph. They talk for 20 rounds, and their
    starting opinions are spread by ±0.2.
    """
    belief = BeliefSpec(forgetting="utterance")  # under this rule a bias adds up fastest
    ends: dict[tuple[str, float], list[float]] = {}
    for correction in ("none", "feedback"):
        for start in _STARTS:
            spec = ChannelSpec.model_validate({"correction": correction})
            finals = ends[correction, start] = _simulate(deck, spec, belief, tau, start)
            row: dict[str, Any] = {
                "condition": name or "all",
                "correction": correction,
                "start": start,
            }
            row |= {"final_mean": estimate(finals), "lowest": min(finals, default=math.nan)}
            row |= {"highest": max(finals, default=math.nan)}
            section.rows.append(row | {"drift": estimate(abs(final - start) for final in finals)})
    spans = [
        f"from {s} to between {min(ends['none', s]):.2f} and {max(ends['none', s]):.2f}"
        for s in _STARTS
    ]
    corrected = estimate(abs(final - s) for s in _STARTS for final in ends["feedback", s])
    remedy = (
        f"With the default correction, the mean would drift by {corrected.mean:.2f}."
        if corrected.runs
        else "These models hardly convey an opinion, so correction is impossible."
    )
    section.sentences.append(
        f"{_lead(name)}Without correction, the mean opinion would move {'; '.join(spans)}. {remedy}"
    )
    points = [
        {"panel": name or ALL_RUNS, "correction": f"correction: {c}", "start": s, "final": f}
        for (c, s), fs in ends.items()
        for f in fs
    ]
    section.data["forecast"] = frame([*section.data.get("forecast", frame([])).to_dicts(), *points])
    return corrected.mean


def _simulate(
    deck: Deck, spec: ChannelSpec, belief: BeliefSpec, tau: float | None, start: float
) -> list[float]:
    """Return each simulated run's final mean, except for runs that could not be corrected."""
    easily_swayed = {"count": _AGENTS, "opinion": [start - 0.2, start + 0.2], "kappa": 0.1}
    groups = {"all": Group.model_validate(easily_swayed)}
    topic = Topic.model_validate({"name": "it", "for": "for", "against": "against"})
    network = NetworkSpec(kind="complete")
    settings = Settings(topics=[topic], network=network, groups=groups, channel=spec, belief=belief)
    agents = from_groups(groups, [topic], [_AGENTS], 0)
    finals = []
    for seed in range(_SEEDS):
        run = Run(0, seed, "none", [Phase(0, settings, Network.complete(_AGENTS), agents)])
        first, *_, last = Simulation(run).play(Profiled(run, [deck], tau))
        finals += [] if first.said.flat else [float(last.said.opinion.mean())]
    return finals
