"""From a results folder to the panels that are fitted: one for each model, condition and topic."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from swaylab.analysis.fits.fit import Fit
from swaylab.analysis.fits.panel import Panel, Series
from swaylab.analysis.measures.seeds import seeding
from swaylab.analysis.section import grouped, shortened
from swaylab.analysis.stats.estimates import ALPHA, holm
from swaylab.errors import InputError
from swaylab.numerics.arrays import Matrix, widened
from swaylab.runner.replay import Learning
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.channels.base import channel_of
from swaylab.sim.interventions.base import interventions_of
from swaylab.sim.minds.belief import rule_of
from swaylab.sim.minds.named import judged, mind_named
from swaylab.sim.records import Run
from swaylab.spec.registry import MINDS
from swaylab.spec.schema import Imported
from swaylab.wording import count, option

_MOST_OPINIONS = 50_000_000
_MOST_PARTS = 12


class NothingToFit(InputError):
    """The classical models cover none of a folder's runs."""


class RunSeries(NamedTuple):
    """One topic of one run, with where it came from."""

    generator: str
    entry: Entry
    run: Run
    series: Series


@dataclass
class Fitted:
    """The fit of some series that share a generator and a condition."""

    generator: str
    condition: str  # empty if the folder has only one
    sources: list[RunSeries]
    fit: Fit
    part: str = ""  # as "party=Green", if it is of only some agents
    still: int = 0  # the agents who never moved, and are inputs

    @classmethod
    def of(cls, condition: str, sources: list[RunSeries]) -> "Fitted":
        """Fit these series together."""
        settings = sources[0].entry.settings
        rule = rule_of(settings.belief, settings.held[:1], [])
        panel = Panel.of([source.series for source in sources])
        if not settings.imported:
            fit = Fit(
                panel, rule, beliefs=not any(judged(s.run.phases[0].agents).any() for s in sources)
            )
            return cls(sources[0].generator, condition, sources, fit)
        still = panel.never_move
        panel = panel.focused(~still)
        per_utterance = rule._replace(per_round=False, averaged=False)
        beliefs = settings.imported is Imported.SCORES and panel.continuous
        fit = Fit(panel, rule, [per_utterance], beliefs)
        return cls(sources[0].generator, condition, sources, fit, still=int(still.sum()))

    @property
    def topics(self) -> list[str]:
        """Their names."""
        return list(dict.fromkeys(source.series.topic for source in self.sources))

    @property
    def runs(self) -> int:
        """How many went into it."""
        return len({source.run.id for source in self.sources})

    @property
    def mimic(self) -> str | None:
        """What, in a study whose rules are known, would be mistaken for an attractor."""
        reasons: list[str | None] = []
        for run in (source.run for source in self.sources):
            minds = run.phases[0].agents.minds
            if all(map(MINDS.built_in, minds)):
                reasons += [MINDS[name].beyond_theory for name in minds]
                reasons += ["linked topics move one another"] if run.settings.links else []
                if channel_of(run.settings.channel).faithful:
                    reasons.append("the exact channel has no bias")
        return next(filter(None, reasons), None)

    def split(self, by: str) -> list["Fitted"]:
        """One for each value of an attribute."""
        panel = self.fit.panel
        places = dict[str, list[np.ndarray]]()
        first = 0
        for source in self.sources:
            agents = source.run.phases[0].agents
            by = agents.find(by, option("by"))
            for value, members in agents.split(by).items():
                places.setdefault(value, []).append(first + members)
            first += source.run.width
        if len(places) > _MOST_PARTS:
            raise InputError(
                f"{option('by', by)}: it has {len(places):,} values, and the limit is "
                f"{_MOST_PARTS}."
            )
        panels = {
            k: panel.focused(np.isin(np.arange(first), np.concatenate(v)))
            for k, v in sorted(places.items())
        }
        return [
            Fitted(
                self.generator,
                self.condition,
                self.sources,
                Fit(each, self.fit.rule, self.fit.other_rules, self.fit.beliefs),
                f"{by}={value}",
            )
            for value, each in panels.items()
            if len(np.unique(each.series[each.explained.any(axis=0)])) > 1
        ]


def fit_all(journal: Journal) -> tuple[list[Fitted], list[str]]:
    """A fit for each generator, condition and topic, and notes on what is left out."""
    left_out = Counter[str]()
    sources = list(_sources(journal, left_out))
    several = len({source.entry.condition for source in sources}) > 1
    fits = []
    notes = []
    for (_, topic), same in grouped(sources, lambda s: (s.generator, s.series.topic)).items():
        conditions = grouped(same, lambda source: source.entry.condition)
        if len(same) == len(conditions) > 1:
            fits.append(Fitted.of(f"{len(same)} conditions of one run each, pooled", same))
            continue
        for condition, runs in conditions.items():
            name = shortened(condition) if several else ""
            if len(runs) > 1:
                fits.append(Fitted.of(name, runs))
            else:
                notes.append(
                    f"{' · '.join(filter(None, [name, topic]))} has only one run and is left out."
                )
    notes += [f"{count(number, 'run')} left out: {why}." for why, number in left_out.items()]
    if not sources and left_out:
        raise NothingToFit(" ".join([f"{journal.folder} has no run to fit.", *notes[-2:]]))
    if not fits:
        problem = "to hold runs out, a fit needs at least two runs of one model and topic."
        raise NothingToFit(" ".join([f"{journal.folder}: {problem} Add seeds.", *notes[-2:]]))
    judge(fits)
    return fits, notes


def together(fits: list[Fitted]) -> list[Fitted]:
    """For each generator and condition with several topics, one fit that shares its weights."""
    groups = grouped(fits, lambda each: (each.generator, each.condition)).values()
    joint = [
        Fitted.of(same[0].condition, [s for f in same for s in f.sources])
        for same in groups
        if same[1:]
    ]
    judge(joint)
    return joint


def judge(family: list[Fitted]) -> None:
    """An attractor must lower the held-out error by a margin, and by a one-sided test."""
    gains = [each.fit.attractor_gain for each in family]
    for each, (gain, enough), p in zip(family, gains, holm([g for g, _ in gains]), strict=True):
        each.fit.attracted = bool(enough and gain.mean > 0 and p < 2 * ALPHA and not each.mimic)


def _sources(journal: Journal, left_out: Counter[str]) -> Iterator[RunSeries]:
    size = 0
    seed_of = seeding(journal)
    for entry in journal.entries():
        played = journal.played(entry.run)
        why = _why_not(entry, played)
        if why:
            left_out[why] += 1
            continue
        run = journal.load(entry)
        channel = entry.settings.channel
        _, _, network, agents = run.phases[0]
        size = size + played * agents.prior.size
        if size > _MOST_OPINIONS or network.speakers is None:
            raise NothingToFit(
                f"{journal.folder} is too large to fit. Fit a pilot with fewer agents."
            )
        stand_in = channel_of(channel).stand_in(channel)
        models = " + ".join(
            sorted({kind["generator"] or channel.generator for kind in agents.kinds})
        )
        every = list(_series(journal, run, seed_of(entry)))
        if not every:
            left_out["nobody who could move has two opinions, or a broadcast was never scored"] += 1
        yield from (
            RunSeries(stand_in.name if stand_in else models, entry, run, each) for each in every
        )


def _why_not(entry: Entry, played: int) -> str | None:
    if played < 2:
        return "there is no second round"
    if len(entry.phases) > 1:
        return "a fork changes the rules midway"
    if entry.control == "swapped":
        return "the sides are swapped"
    if any(row.estimate for row in entry.settings.held):
        return "the classical models are for opinions from 0 to 1"
    minds = (mind_named(group.mind) for group in entry.settings.groups.values())
    spoken = channel_of(entry.settings.channel).worded and not entry.settings.imported
    if spoken and any(row.option for row in entry.settings.held) and all(m.judged for m in minds):
        return "the classical models are for shares, and not for choices"
    if entry.settings.imported and (entry.settings.signalled or entry.settings.exposed):
        return "the classical models need a network that is known"
    if any(group.conformity for group in entry.settings.groups.values()):
        return "no model here covers agents who conform"
    acts = interventions_of(entry.settings).values()
    return next(filter(None, (act.beyond_fits for act in acts)), None)


def _series(journal: Journal, run: Run, seed: Hashable) -> Iterator[Series]:
    """Commitments and broadcasts are given. So is the round after, which they still decide."""
    agents = run.phases[0].agents
    channel = channel_of(run.settings.channel)
    opinions = []
    held = []
    trusts = list[list[Matrix]]()
    fixed = widened(np.isinf(agents.trait("kappa")), run.width, True)
    before = None
    broadcasters = np.arange(run.width) >= run.size
    for (conditions, said, delivery), _ in Learning(journal, run).knowledge():
        opinions.append(said.opinion.copy())
        if said.evidence is not None:  # a broadcast's text has no opinion behind it
            np.copyto(opinions[-1], said.evidence, where=broadcasters & np.isnan(said.opinion))
        freed = np.any([each.touched for each in conditions.releases], axis=0)
        held.append((conditions.committed | fixed) & ~freed | broadcasters)
        heard = (
            trusts[-1]
            if delivery is before
            else [each.trust for each in delivery.by_topic(conditions.present)]
        )
        trusts.append(heard)
        before = delivery
    given = np.array(held)
    given[1:] |= given[:-1].copy()
    scored = widened(judged(agents), run.width, False)
    told = np.array(list(map(run.phases[0].weighted, agents.kinds)))[agents.kind]
    told = widened(told, run.width, False)
    for index, topic in enumerate(run.topics):
        x = np.array(opinions)[:, index]
        by_round = [each[index] for each in trusts]
        unknown = np.isnan(x[:-1, run.size :]) & np.array(
            [w.sum(axis=0)[run.size :] > 1 for w in by_round[:-1]]
        )
        if unknown.any() or (np.isnan(x[0] + x[1:]) | given[1:, index]).all():
            continue
        own = widened(agents.trait("self_weight")[index], run.width, np.nan)
        stated = np.where(scored & told, own, np.nan)
        kappa = widened(agents.trait("kappa")[index], run.width, np.nan)
        firmness = np.nan_to_num(np.where(np.isnan(kappa), -1 - own, kappa))
        yield Series(
            x,
            by_round,
            seed,
            topic.name,
            given[:, index],
            scored & channel.worded,
            stated,
            firmness,
        )
