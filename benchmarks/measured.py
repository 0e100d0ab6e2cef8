"""How well measured minds stand in for people and models, on runs that they were not fitted to.

    python benchmarks/measured.py people DATA     three panels, in five folds (needs scikit-learn)
    python benchmarks/measured.py naming DATA     Llama 2's committed minorities, from ten runs
    python benchmarks/measured.py recovery        whether intervals cover a rule's own parameters
    python benchmarks/measured.py speed           fitting time by rows, and a million agents
    python benchmarks/measured.py live FOLDER [KEY=VALUE …]    a real pilot, and live runs
    python benchmarks/measured.py bundle DATA     write the bundled rules again

DATA is the folder of public data sets.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import swaylab
from swaylab.analysis.fitting.folder import FolderFit
from swaylab.analysis.fitting.grouping import learner_of
from swaylab.analysis.fitting.report import report
from swaylab.numerics import rng
from swaylab.runner.store.journal import Journal
from swaylab.sim.minds.measured import Start, Stepping
from swaylab.spec.file import BUNDLED
from swaylab.workflows.replica import rule_text

SCRATCH = Path(tempfile.mkdtemp())
WAVES = ["response_1", "response_2", "response_3"]
PANELS = {
    "one-room": {
        "fields": {"run": "GROUP"},
        "scale": (0, 10),
        "missing": [77, 98, -8],
        "rounds": ["Q[2-6]?", "T2Q[2-6]?"],
    },
    "clinicians": {
        "fields": {"run": "trial", "agent": "subject_id", "topic": "vignette"}
        | {"neighbours": "neighbor_list"},
        "scale": (0, 100),
        "rounds": WAVES,
        "where": ["net=Social"],
    },
    "crowds": {
        "fields": {"run": "group_number", "agent": "subject_id", "topic": "task"},
        "estimates": True,
        "rounds": WAVES,
        "signals": ["mean.neighbor.time1", "mean.neighbor.time2"],
        "where": ["network!=Solo"],
        "keep": ["is_central"],
    },
}
CREDITS = {
    "survey": ("one-room", "America in One Room (Fishkin, Siu, Diamond and Bradburn 2021)"),
    "estimation": ("crowds", "networked crowds (Becker, Brackbill and Centola 2017)"),
}
# Flint Ashery, Aiello and Baronchelli: the share of free agents who use the new name at the end.
COMMITTED = [6, 8, 10, 11, 12, 14, 16]
LLAMA_2 = {"M": [0, 0.36, 0.83, 1, 1, 1, 1], "Q": [0, 0, 0.02, 0.10, 0.09, 0.64, 1]}
SIDES = {"name": "t", "for": "Build the line", "against": "Keep the buses"}


def imported(data, name):
    return swaylab.import_results(
        Path(data, "people", f"{name}.csv"), SCRATCH / name, **PANELS[name]
    )


def bundle(data):
    for name, (panel, credit) in CREDITS.items():
        with Journal(imported(data, panel).folder) as journal:
            rule = FolderFit(journal).rules()[0].learner.rule(f"{panel}.csv")
        general = rule.stay_or_step.model_copy(update={"attractors": {}, "frames": {}})
        update = {
            "stay_or_step": general,
            "data": rule.data.model_copy(update={"credit": credit}),
            "intervals": {key: ends for key, ends in rule.intervals.items() if "θ" not in key},
        }
        (BUNDLED / "rules").mkdir(exist_ok=True)
        (BUNDLED / "rules" / f"{name}.json").write_text(rule_text(rule.model_copy(update=update)))


def trust_in(run):
    """The crowds' file has no ties: a hub is heard by all, and otherwise each hears four."""
    _, _, network, agents = run.phases[0]
    if not run.settings.signalled:
        return network.matrix().toarray()
    hub = np.array(agents.values("is_central")) == "TRUE"
    if hub.any():
        return 1.0 * (hub[:, None] != hub)
    return sum(np.roll(np.eye(run.size), step, axis=1) for step in (-2, -1, 1, 2))


def rolled_out(rule, trace):
    """From the real first answers, and missing wherever the real ones are."""
    real = trace.answers[:, 0]
    everyone = np.ones(real.shape[1], bool)
    agents = Stepping(Start(trace.rows, real[:1], everyone, trace.run.id))
    agents.follow(rule, np.full(len(everyone), np.nan))
    trust = trust_in(trace.run)
    paths = [real[0]]
    for round_ in range(len(real) - 1):
        x = paths[-1]
        with np.errstate(invalid="ignore"):
            heard = trust @ np.nan_to_num(x) / (trust @ ~np.isnan(x))
        key = rng.stream(trace.run.id, trace.topic, round_)
        paths.append(agents.next(everyone, x[None], heard[None], key)[0])
    return np.where(np.isnan(real) | np.isnan(real[0]), np.nan, paths)


def rows_of(paths, trace, span):
    """One for each person with both ends, in points or in the starting standard deviation."""
    paths = paths[:, ~np.isnan(paths[0] + paths[-1])]
    if trace.rows[0].estimate:
        paths = np.log(paths[:, (paths[[0, -1]] > 0).all(axis=0)].clip(1e-9))
        paths = (paths - paths[0].mean()) / paths[0].std()
    paths = paths * span
    changes = {f"change {at}": each for at, each in enumerate(np.diff(paths, axis=0))}
    ends = {"first": paths[0], "last": paths[-1], "change": paths[-1] - paths[0]}
    return pl.DataFrame(ends | changes).with_columns(
        gap=pl.mean("first") - pl.col("first"), run=trace.run.id, topic=pl.lit(trace.topic)
    )


def people(data):
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import GroupKFold, cross_val_score

    for name, layout in PANELS.items():
        results = imported(data, name)
        began = time.perf_counter()
        found = results.fit()["rules"][0]
        print(f"{name}: fitted in {time.perf_counter() - began:.0f} s")
        print(
            "  ", {k: round(v["mean"], 3) for k, v in found["parameters"].items() if "θ" not in k}
        )
        print(
            "   gain over the placebo:", np.round(list(found["gains"]["the placebo"].values()), 3)
        )
        span = layout.get("scale", (0, 1))[1]
        sides = {"people": [], "the rule": []}
        with Journal(results.folder) as journal:
            parts = FolderFit(journal).rules()[0].parts
            order = list(dict.fromkeys(part.entry.run for part in parts))
            for fold in range(5):
                out = set(order[fold::5])
                learner = learner_of(journal, [p for p in parts if p.entry.run not in out])
                rule = learner.rule_at(learner.fitted().p)
                for trace in (part.trace for part in parts if part.entry.run in out):
                    sides["people"].append(rows_of(trace.answers[:, 0], trace, span))
                    sides["the rule"].append(rows_of(rolled_out(rule, trace), trace, span))
        tables = [pl.concat(each) for each in sides.values()]
        for who, table in zip(sides, tables, strict=True):
            change = pl.col("change").abs()
            fall = pl.col("first").std(ddof=0) - pl.col("last").std(ddof=0)
            each = table.group_by("run", "topic").agg(
                a=(change < 1e-9).mean(), b=change.mean(), c=fall
            )
            print(
                "   {}: unchanged {:.1%}, change {:.3f}, fall in spread {:.3f}".format(
                    who, *each.select("a", "b", "c").mean().row(0)
                )
            )
        both = pl.concat(tables)
        real = np.repeat([1, 0], [table.height for table in tables])
        features = both.drop("run", "topic").to_numpy().round(9)
        trees = HistGradientBoostingClassifier(random_state=0)
        scores = cross_val_score(
            trees, features, real, groups=both["run"], cv=GroupKFold(5), scoring="roc_auc"
        )
        print(f"   AUC {scores.mean():.2f}")


def naming(data):
    games = pl.read_csv(Path(data, "transcripts", "naming-llama2.csv"))
    games.filter(pl.col("run") < 10).write_csv(SCRATCH / "pilot.csv")
    pilot = swaylab.import_results(SCRATCH / "pilot.csv", SCRATCH / "pilot", options=["Q", "M"])
    errors = []
    for new, real in LLAMA_2.items():
        study = {
            "rounds": 67,
            "topics": [{"name": "name", "options": ["Q", "M"]}],
            "network": {"kind": "complete"},
            "meetings": {},
            "groups": {
                "free": {"mind": "context", "count": 24, "opinion": "QM".replace(new, "")},
                "committed": {"kappa": "inf", "opinion": new},
            },
            "scenarios": {
                f"{n} committed": {"groups": {"committed": {"count": n}, "free": {"count": 24 - n}}}
                for n in COMMITTED
            },
        }
        forecast = swaylab.run(study, SCRATCH / new, forecast=pilot)
        ends = forecast.measures().filter(option=new).group_by("condition", maintain_order=True)
        shares = ends.agg(pl.mean("final_mean"))["final_mean"].to_numpy()
        errors += list(abs(shares - real))
        print(f"to {new}: Llama 2 {real}; the forecast {shares.round(2).tolist()}")
    print(f"mean error {np.mean(errors):.3f}")


def simulated(rule, seeds, folder, agents=20, **keys):
    group = {"mind": "measured", "count": agents, "rule": {"format": 1} | rule}
    study = {"rounds": 3, "seeds": seeds, "topics": [SIDES], "groups": {"all": group}}
    study |= {"network": {"kind": "ring", "degree": 2}, "channel": {"kind": "exact"}}
    return swaylab.run(study | keys, SCRATCH / folder)


def recovery(studies=100):
    truth = {"a": 0.4, "d": 0.1, "sigma": 0.06, "tau": 0.3, "alpha": 0.0, "beta": 0.8, "h": 1.0}
    steps = truth | {"rho": 1.0, "points": 100, "attractors": {"t": 0.8}}
    weights = {"both": [1.5, 0.7, 0.3, 0, 0], "theirs": [0.8, 0.3, 0, 0, 0]}
    choices = {"options": {"Q": weights | {"bias": 0.3}, "M": weights | {"bias": 0}}}
    chances = {"Q at first": 0.3, "Q after agreeing": 1.8, "M after agreeing": 1.2}
    chances |= {"Q after differing": -0.5, "M after differing": -1.1}
    game = {"topics": [{"name": "t", "options": ["Q", "M"]}], "meetings": {}, "rounds": 8}
    cases = {
        "stay-or-step": ({"stay_or_step": steps}, {}, truth | {"rho": 1.0, "θ of t": 0.8}),
        "choice": (
            {"choice": choices},
            game,
            {k: 1 / (1 + np.exp(-v)) for k, v in chances.items()},
        ),
    }
    for name, (rule, keys, true) in cases.items():
        covers = {key: [] for key in true}
        for study in range(int(studies)):
            seeds = list(range(10 * study, 10 * study + 10))
            with Journal(simulated(rule, seeds, f"{name}{study}", **keys).folder) as journal:
                found = FolderFit(journal).rules()[0].learner.parameters()
            for key, value in true.items():
                if not np.isnan(found[key].low):
                    covers[key].append(found[key].low <= value <= found[key].high)
        each = ", ".join(f"{key} {np.mean(hits):.0%}" for key, hits in covers.items())
        print(f"{name}: {np.hstack(list(covers.values())).mean():.1%} of intervals cover ({each})")


def speed():
    def seconds(work):
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    survey = json.loads((BUNDLED / "rules" / "survey.json").read_text())
    for agents in (20, 200, 800):
        results = simulated(survey, 10, f"fit{agents}", agents)
        with Journal(results.folder) as journal:
            spent = seconds(lambda journal=journal: report(FolderFit(journal)))
        print(f"fitting {30 * agents:,} steps: {spent:.1f} s")
    times = {}
    for size in (1000, 1_000_000):  # the first is to compile
        for name, group in {
            "belief": {},
            "measured": {"mind": "measured", "rule": "survey"},
        }.items():
            keys = {"groups": {"all": group | {"count": size}}, "rounds": 20}
            keys["network"] = {"kind": "watts-strogatz", "degree": 10}
            times[name] = seconds(lambda k=keys, n=f"{name}{size}": simulated({}, 1, n, **k))
    print(f"a million agents, 20 rounds: {times}, {times['measured'] / times['belief']:.1f} times")


def by_condition(results):
    """Each condition's mean start and end, on the first topic or option."""
    runs = results.measures().unique("run", keep="first", maintain_order=True)
    means = pl.col("start_mean", "final_mean").mean()
    return runs.group_by("condition", maintain_order=True).agg(means)


def live(folder, *assignments):
    """A pilot on one network, and then live runs in conditions that it did not hold."""
    keys = dict(each.split("=", 1) for each in assignments)
    talk = {
        "rounds": 3,
        "topics": [
            {"name": "t", "for": "Homework should be banned", "against": "Homework should stay"}
        ],
        "network": {"kind": "ring", "degree": 2},
        "channel": {"generator": "local/HuggingFaceTB/SmolLM3-3B", "redrafts": 0},
        "context": {"words": 15},
        "groups": {"all": {"mind": "context", "count": 5, "opinion": [0.05, 0.95]}},
    }
    starts = {
        "leaning against": {"groups.all.opinion": [0.05, 0.7]},
        "even": {},
        "leaning for": {"groups.all.opinion": [0.3, 0.95]},
    }
    others = {
        "low start": {"groups.all.opinion": [0.05, 0.4]},
        "high start": {"groups.all.opinion": [0.6, 0.95]},
        "star": {"network": {"kind": "star"}, "groups.all.opinion": [0.05, 0.6]},
        "minority": {"interventions.few": {"kind": "commit", "count": 1, "opinion": 0.05}},
    }
    game = swaylab.Study("conventions").set({"scenarios": {}, "published": {}})
    game = game.set({"rounds": 5, "groups.players.count": 6, "groups.players.memory": 2})
    games = {
        f"{share:.0%} for {name}": {
            "interventions.few": {"kind": "commit", "share": share, "opinion": name}
        }
        for name in "QM"
        for share in (0.17, 0.34)
    }
    for name, study, piloted, scenarios, runs in (
        ("talk", swaylab.Study(talk), {"scenarios": starts, "seeds": 4}, others, 2),
        ("conventions", game, {"seeds": 12}, games, 8),
    ):
        study = study.set(keys)
        pilot = swaylab.run(study.set(piloted), Path(folder, f"{name}-pilot"))
        study = study.set({"scenarios": scenarios, "seeds": list(range(21, 21 + runs))})
        real = swaylab.run(study, Path(folder, f"{name}-live"))
        forecast = swaylab.run(study, SCRATCH / name, forecast=pilot)
        print(f"{name}: a pilot of {pilot.calls().height} calls", forecast.compare(real), sep="\n")
        rule = pilot.fit()["rules"][0]["parameters"]
        ends = by_condition(real)
        degroot = swaylab.run(study.set({"channel.kind": "exact"}), SCRATCH / f"{name}-degroot")
        rivals = {"DeGroot": by_condition(degroot)["final_mean"]}
        if "d" in rule:
            kept = (1 - rule["d"]["mean"]) ** talk["rounds"]
            rivals["the attractor alone"] = (
                kept * ends["start_mean"] + (1 - kept) * rule["θ of t"]["mean"]
            )
        for rival, means in rivals.items():
            print(
                f"  {rival} missed by {(means - ends['final_mean']).abs().mean():.3f}", flush=True
            )


if __name__ == "__main__":
    {each.__name__: each for each in (people, naming, recovery, speed, live, bundle)}[sys.argv[1]](
        *sys.argv[2:]
    )
