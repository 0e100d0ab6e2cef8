"""How often intervals hold the truth, and how often null studies make a claim.

python benchmarks/calibration.py [--studies N] [NAME ...]     prints the table of docs/methods.md

Fits and curves are simulated afresh for each study. For the rest, swaylab plays one large bank of
runs, whose mean is the truth, and each study is a random sample of the bank's seeds.
"""

import argparse
import random
import re
import runpy
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import swaylab
from swaylab.analysis.compare.conditions import Pilot, needed
from swaylab.analysis.compare.people import MEASURES, Pair
from swaylab.analysis.comparison import Comparison
from swaylab.analysis.findings import dose, recovery
from swaylab.analysis.findings.accuracy import Accuracy
from swaylab.analysis.findings.base import StudyMeasures
from swaylab.analysis.findings.channel import Distortion
from swaylab.analysis.findings.consensus import Consensus
from swaylab.analysis.findings.contrasts import Effects
from swaylab.analysis.findings.lead import Lead
from swaylab.analysis.findings.robustness import Robustness
from swaylab.analysis.findings.votes import Votes
from swaylab.analysis.fitting.comparison import OpinionFit
from swaylab.analysis.fitting.panel import Panel, Series
from swaylab.analysis.measures.measured import defined
from swaylab.analysis.measures.outcomes import outcomes
from swaylab.analysis.measures.run import measure_all
from swaylab.analysis.section import grouped
from swaylab.analysis.stats.calibration import leak
from swaylab.analysis.stats.cells import RunGroup
from swaylab.analysis.stats.contrasts import Measures, contrasts
from swaylab.numerics.belief import Rule
from swaylab.numerics.network import Network
from swaylab.runner.store.journal import Journal

SEEDS = (3, 5, 20)
TASKS = (10, 30, 100)  # in the same columns
CLAIM = re.compile(
    r" (raised|lowered|rose|fell) | (is|was) (higher|lower)|interact\b|reverses"
    r"|\b[1-9]\d* of \d+ differences"
)
AGENTS = 12
TRUST = Network.complete(AGENTS).trust()
RULE = Rule(0.7, 1.0, False, np.zeros((1, 1)))
TOPICS = [{"name": name, "for": f"For {name}", "against": f"Against {name}"} for name in "ab"]
SWEEP = {
    "rounds": 6,
    "topics": TOPICS,
    "network": {"kind": "erdos-renyi", "p": 0.5},
    "groups": {
        "firm": {"count": 6, "opinion": [0.2, 0.4], "jitter": 0.1, "kappa": 4},
        "rest": {"count": 6, "opinion": [0.4, 0.8], "jitter": 0.1, "kappa": 2},
    },
    "channel": {"kind": "profile", "profile": "gpt-5.4"},
    "sweep": {"channel.correction": ["curve", "none"], "belief.gamma": [0.7, 0.9]},
}


def holds(found, truth):
    """None where no interval is printed."""
    return None if found is None or np.isnan(found.low) else found.low <= truth <= found.high


def scored(rng, x):
    """By a noisy judge on seven points, with a tenth of the scores missing."""
    scores = np.rint(6 * np.clip(x + rng.normal(0, 0.1, x.shape), 0, 1)) / 6
    return np.where(rng.random(x.shape) < 0.1, np.nan, scores)


def starts(rng):
    return rng.uniform(0.4, 0.6) + rng.uniform(-0.25, 0.25, AGENTS)


def averaging(rng, a, c, d, theta, rounds=10):
    path = [starts(rng)]
    for _ in range(rounds):
        x = path[-1]
        path.append((1 - a - c - d) * x + a * (TRUST @ x) + c * path[0] + d * theta)
    return np.array(path)


def believing(rng, kappa, rounds=5):
    """Belief agents, each hearing the others in a random order."""
    prior = starts(rng)
    path, total, count = [prior], np.zeros(AGENTS), 0
    others = np.array([np.delete(np.arange(AGENTS), agent) for agent in range(AGENTS)])
    for _ in range(rounds):
        for speakers in rng.permuted(others, axis=1).T:
            total, count = 0.7 * total + path[-1][speakers], 0.7 * count + 1
        path.append((kappa * prior + total) / (kappa + count))
    return np.array(path)


def fitted(rng, seeds, path):
    series = [Series(scored(rng, path()), [TRUST], seed, run=seed) for seed in range(seeds)]
    return OpinionFit(Panel.of(series), [RULE])


def fits(rng, studies, _):
    for seeds in np.repeat(SEEDS, studies):
        fit = fitted(rng, seeds, lambda: averaging(rng, 0.15, 0.05, 0.15, 0.7))
        terms = fit.terms("full")
        yield "θ", seeds, holds(terms["theta"], 0.7)
        yield "A fitted weight, a", seeds, holds(terms["a"], 0.15)
        yield "A fitted self-weight", seeds, holds(fit.self_weights()[0][1], 0.65)
        yield (
            "κ, fitted to scores",
            seeds,
            holds(fitted(rng, seeds, lambda: believing(rng, 4)).stubbornness.kappa, 4),
        )


def attractors(rng, studies, _):
    for seeds in np.repeat(SEEDS, studies):
        null = fitted(rng, seeds, lambda: averaging(rng, 0.15, 0.05, 0, 0, 6))
        yield "False claim: an attractor", seeds, null.attracted


def firmness(rng, studies, _):
    """Those who start low hardly move, and nothing tells the fit who they are."""

    def path():
        x = [starts(rng)]
        a = np.where(x[0] < np.quantile(x[0], 0.3), rng.uniform(0, 0.05), 0.3)
        for _ in range(8):
            x.append(x[-1] + a * (TRUST @ x[-1] - x[-1]))
        return np.array(x)

    for seeds in np.repeat(SEEDS, studies):
        null = fitted(rng, seeds, path)
        yield "False claim: an attractor, among firm agents", seeds, null.attracted


def samples(rng, runs, studies, sizes=SEEDS):
    by_seed = list(grouped(runs, lambda run: run.seed).values())
    for seeds, size in np.repeat(np.column_stack([SEEDS, sizes]), studies, axis=0):
        yield seeds, [run for at in rng.choice(len(by_seed), size, False) for run in by_seed[at]]


def claims(rng, journal, runs, incidental=()):
    """Whether a study prints an effect or a reversal, once each seed's conditions are dealt out."""
    every = list(dict.fromkeys(run.levels for run in runs))
    dealt = defaultdict(lambda: rng.permutation(len(every)))
    runs = [replace(run, levels=every[dealt[run.seed][every.index(run.levels)]]) for run in runs]
    observed = StudyMeasures(journal, runs)
    observed.comparison = replace(Comparison.within(journal, runs), incidental=incidental)
    found = (
        kind().find(observed) for kind in (Lead, Effects, Robustness) if kind().applies(observed)
    )
    return any(CLAIM.search(line) for section in found for line in section.sentences)


def named(found):
    return {(each.key, each.topic, each.group, each.measure): each for each in found}


def sweeps(rng, studies, folder):
    swaylab.run(SWEEP | {"seeds": 2 * studies}, folder)
    journal = Journal(folder)
    runs = measure_all(journal, "group")
    keys = {key: str(values[0]) for key, values in SWEEP["sweep"].items()}
    measures = Measures(dict.fromkeys("ab", "final_mean"), ["final_sd", "polarisation"])
    first = runs[0].cell
    truths = named(contrasts(list(outcomes(runs)), keys, measures))
    read = {run.entry.run: recovery.gather(journal, run.entry) for run in runs if run.cell == first}

    def summaries(some):
        one = RunGroup("", some).where(lambda run: run.cell == first)
        means = {
            f"A condition's `{name}`": one[name] for name in ("final_mean", "final_sd", "path_rmse")
        }
        return means | {"r, pooled over conditions": RunGroup("", some)["r"]}

    means = summaries(runs)
    asked = {
        "An effect on the mean": ("channel.correction", "a", None, "final_mean"),
        "An effect on the spread": ("belief.gamma", "a", None, "final_sd"),
        "An effect on polarisation": ("belief.gamma", "a", None, "polarisation"),
        "An effect in one group": ("belief.gamma", "a", "rest", "final_mean"),
        "An interaction": ("channel.correction × belief.gamma", "a", None, "final_mean"),
    }
    for seeds, some in samples(rng, runs, studies):
        for what, found in summaries(some).items():
            yield what, seeds, holds(found, means[what].mean)
        rows = list(outcomes(some))
        found = named(contrasts(rows, keys, measures))
        for what, name in asked.items():
            yield what, seeds, holds(found[name].effect, truths[name].effect.mean)
        steps = [each for run in some if run.cell == first for each in read[run.entry.run]]
        steps = [each for each in steps if each.kappa == 4 and each.topic == "a"]
        yield "κ, read back from steps", seeds, holds(recovery.pooled(steps), 4)
        yield "False claim: any effect or reversal", seeds, claims(rng, journal, some)
        verdict = claims(rng, journal, some, ["belief.gamma"])
        yield "False claim: the same, under `[robustness]`", seeds, verdict


def tasks(rng, studies, folder):
    """Most tasks are very easy or very hard. One persona is right a little more often."""
    ease = rng.beta(0.4, 0.3, 2 * studies + TASKS[-1])
    (folder / "t.csv").write_text("".join(f"Task {at}?,x,y,z,A\n" for at in range(len(ease))))

    class Guesser:
        def complete(self, request):
            luck = random.Random(request.seed)
            task = re.search(r"Task (\d+)", request.prompt)
            odds = ease[int(task[1])] ** (0.7 if "keen" in request.prompt else 1) if task else 1
            if request.role == "respondent":
                return str(1 + sum(luck.random() < odds for _ in range(4)))
            return "A" if luck.random() < odds else luck.choice("BC")

    def right_at_first(tables):
        return tables.opinions(round=0).filter(option="A")["opinion"].sum()

    keys = {
        "rounds": 1,
        "tasks": str(folder / "t.csv"),
        "network": {"kind": "complete"},
        "groups": {"all": {"count": 3, "mind": "context"}},
        "context": {"words": 0},
        "channel": {"generator": "mine"},
        "questions": {"sure": {"text": "{question} How sure?", "scale": [1, 5], "rounds": [1]}},
        "sweep": {"groups.all.persona": ["calm", "keen"]},
    }
    out = folder / "out"
    swaylab.run(keys, out, models={"mine": Guesser()}, measures={"own": right_at_first})
    journal = Journal(out)
    runs = measure_all(journal, "group")
    names = {"accuracy": "final_accuracy", "a question": "final_sure", "an own measure": "own"}

    def found(some):
        cell = RunGroup("", [run for run in some if run.cell == runs[0].cell])
        effects = {each.measure: each.effect for each in Comparison.within(journal, some).contrasts}
        means = {f"The mean of {what}, over tasks": cell[name] for what, name in names.items()}
        means |= {f"An effect on {what}": effects[name] for what, name in names.items()}
        votes = Accuracy().find(StudyMeasures(journal, some)).rows[0]
        return means | {"The final vote less the first": votes["over_first_vote"]}

    truths = found(runs)
    for seeds, some in samples(rng, runs, studies, TASKS):
        for what, each in found(some).items():
            yield what, seeds, holds(each, truths[what].mean)
        yield "False claim: any effect, over tasks", seeds, claims(rng, journal, some)


def scores(rng, studies, folder):
    """Nobody's view changes, on eight topics. Every third agent of those against drops out."""
    shape = (2 * studies, 2, 8, AGENTS)
    state = np.array([[starts(rng) for _ in range(8)] for _ in range(shape[0])])[:, None]
    seen = scored(rng, np.broadcast_to(state, shape))
    seen[:, 1:] = np.where((state < 0.35) & (rng.random(state.shape) < 1 / 3), np.nan, seen[:, 1:])
    columns = dict(
        zip(("run", "round", "topic", "agent"), np.indices(shape).reshape(4, -1), strict=True)
    )
    pl.DataFrame(columns | {"opinion": seen.ravel()}).fill_nan(None).write_csv(folder / "t.csv")
    swaylab.import_results(folder / "t.csv", folder / "out")
    journal = Journal(folder / "out")
    for seeds, some in samples(rng, measure_all(journal), studies):
        observed = StudyMeasures(journal, some)
        spread = Consensus().find(observed)
        moved = next(part for part in spread.parts if part.name == "distribution")
        yield "A shift of the mean, with dropout", seeds, holds(moved.rows[0]["shift"], 0)
        yield "False claim: a direction, on 8 topics", seeds, "towards" in " ".join(moved.sentences)
        claimed = any(word in " ".join(spread.sentences) for word in ("fell", "rose"))
        yield "False claim: a change of spread, on 8 topics", seeds, claimed
    runs = measure_all(journal)
    halves = [[run for run in runs if run.entry.run % 2 == side] for side in (0, 1)]
    for (seeds, a), (_, b) in zip(*(samples(rng, half, studies) for half in halves), strict=True):
        sides = [
            replace(run, condition=name, levels=(("condition", name),))
            for name, side in (("one", a), ("other", b))
            for run in side
        ]
        found = Comparison.within(journal, sides).contrasts
        yield "An unpaired effect", seeds, holds(found[0].effect, 0)
        yield (
            "False claim: an unpaired effect",
            seeds,
            any(c.primary and c.p_adjusted < 0.05 for c in found),
        )


def curves(rng, studies, _):
    doses = np.linspace(0, 1, 6)
    for seeds in np.repeat(SEEDS, studies):
        lines = 0.3 + 0.3 * doses + rng.normal(0, 0.1, (4, seeds, 6))
        found = [
            {d: dict(enumerate(c)) for d, c in zip(doses, each.T, strict=True)} for each in lines
        ]
        yield "False claim: a jump, in 4 straight lines", seeds, any(dose.verdicts(found, str))
        stances, answered = rng.integers(9, size=40 * seeds), rng.random(40 * seeds)
        evidence = 0.25 + stances / 20 + 0.1 * answered + rng.normal(0, 0.03 + 0.1 * answered)
        evidence[rng.random(len(evidence)) < 0.1] = np.nan
        yield "The leak", seeds, holds(leak(stances, answered, evidence), 0.1)


def power(rng, studies, folder):
    """The seeds that a dry run asks for, tried on other seeds."""
    keys = SWEEP | {"topics": TOPICS[:1], "sweep": {"belief.gamma": [0.7, 0.8]}}
    found = []
    for name, seeds in (("pilot", range(200)), ("bank", range(200, 200 + 4 * studies))):
        swaylab.run(keys | {"seeds": list(seeds)}, folder / name)
        runs = measure_all(journal := Journal(folder / name))
        found.append(Comparison.within(journal, runs).contrasts[0])
    # The second condition is shifted, so that the true effect is small beside the noise.
    effect = found[1].effect.error * found[1].pairs ** 0.5 / 2
    shift = {"0.7": 0, "0.8": effect - found[1].effect.mean}
    rows = [
        row._replace(values={"final_mean": row.values["final_mean"] + shift[row.levels[0][1]]})
        for row in outcomes(runs)
    ]
    rows = list(grouped(rows, lambda row: row.seed).values())
    for wanted in (0.5, 0.8, 0.9):
        seeds = needed(Pilot(found[:1], defined("final_mean")), effect, wanted)
        for _ in range(studies):
            some = [row for at in rng.choice(len(rows), seeds) for row in rows[at]]
            some = [row._replace(seed=at // 2) for at, row in enumerate(some)]
            (tested,) = contrasts(some, {"belief.gamma": "0.7"}, Measures({"a": "final_mean"}))
            held = tested.p_adjusted < 0.05
            yield f"Power, where {wanted:.0%} was promised", SEEDS[-1], held


def elections(rng, studies, folder):
    keys = {"channel.kind": "profile", "channel.profile": "gpt-5.4", "rounds": 3}
    swaylab.run(swaylab.Study("election").set(keys | {"seeds": 2 * studies}), folder)
    journal = Journal(folder)
    runs = measure_all(journal)

    def table(some):
        return {row["option"]: row for row in Votes().find(StudyMeasures(journal, some)).rows}

    truths = table(runs)
    for seeds, some in samples(rng, runs, studies):
        for option, row in table(some).items():
            for what, name in (("A share of the vote", "vote_share"), ("A share of wins", "wins")):
                yield what, seeds, holds(row[name], truths[option][name].mean)


def panels(rng, studies, _):
    """Each group of people, who average a little, is replayed by agents who average more."""
    groups = range(4 * studies)
    paths = np.array([averaging(rng, 0.1, 0, 0, 0, 1) for _ in groups])
    before, after = scored(rng, paths).transpose(1, 0, 2)
    replayed = np.rint(3 * (before + np.nanmean(before, axis=1, keepdims=True))) / 6
    columns = {"unit": np.repeat(groups, AGENTS), "before": before.ravel(), "after": after.ravel()}
    answers = pl.DataFrame(columns | {"agents": replayed.ravel(), "run": 0, "topic": 0}).drop_nans()
    bank = Pair("", answers, answers.with_columns(after="agents"), True)
    truths = {name: bank.measured(measure) for name, measure in MEASURES.items()}
    for seeds in np.repeat(SEEDS, studies):
        some = bank.where("", pl.col("unit").is_in(rng.choice(groups, seeds, False).tolist()))
        for name in ("share unchanged", "fall in spread", "move of the mean"):
            found, truth = some.measured(MEASURES[name]), truths[name]
            for who, what in (("people", "People's"), ("difference", "Agents less people:")):
                yield f"{what} {name}", seeds, holds(found[who], truth[who].mean)


def pools(rng, studies, folder):
    """Each study has a new pool from a noisy model. The truth is the mean over all of them."""
    answer = runpy.run_path(str(Path(__file__).parent.parent / "tests" / "doubles.py"))["answer"]
    channel = {"kind": "pool", "per_stance": 10, "generator": "mine", "appraiser": "mine"}
    keys = SWEEP | {"topics": TOPICS[:1], "sweep": {}, "channel": channel}
    found = []
    for study in range(studies):

        class Model:
            def complete(self, request, salt=study):
                asked = request.messages[-1]["content"]
                return answer(asked, f"{salt} {request.seed}", noise=0.1, fors=["For a"])

        seeds = rng.choice(10**6, SEEDS[-1], False).tolist()
        swaylab.run(keys | {"seeds": seeds}, folder / str(study), models={"mine": Model()})
        with Journal(folder / str(study)) as journal:
            runs = measure_all(journal)
            found += [
                (n, Distortion().find(StudyMeasures(journal, runs[:n])).rows[0]) for n in SEEDS
            ]
    truth = np.mean([row["final_mean"].mean for seeds, row in found if seeds == SEEDS[-1]])
    for seeds, row in found:
        yield (
            "A mean, with its pool's uncertainty",
            seeds,
            holds(row["final_mean_with_pool"], truth),
        )


BENCHMARKS = {
    each.__name__: each
    for each in (
        sweeps,
        tasks,
        scores,
        fits,
        attractors,
        firmness,
        curves,
        elections,
        panels,
        pools,
        power,
    )
}


def measure(name, studies):
    """By row and number of seeds, each study's outcome."""
    rows = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        for what, seeds, outcome in BENCHMARKS[name](
            np.random.default_rng(0), studies, Path(folder)
        ):
            rows[what][int(seeds)].append(outcome)
    return rows


def cell(outcomes):
    printed = [each for each in outcomes if each is not None]
    if not printed:
        return "none" if outcomes else ""
    share = len(printed) / len(outcomes)
    return f"{np.mean(printed):.1%}" + (f" (printed in {share:.0%})" if share < 0.995 else "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=list(BENCHMARKS))
    parser.add_argument("--studies", type=int, default=1000)
    options = parser.parse_args()
    print("| What | 3 seeds | 5 seeds | 20 seeds |\n| --- | --- | --- | --- |")
    for name in options.names:
        for what, by_seeds in measure(name, options.studies).items():
            print(
                f"| {what} | {' | '.join(cell(by_seeds[seeds]) for seeds in SEEDS)} |", flush=True
            )
