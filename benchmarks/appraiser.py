"""How the embedded appraiser reads. Each part prints figures for docs/performance.md.

    python benchmarks/appraiser.py labels ../shared/data    a seeded sample of 400 rows of two sets
    python benchmarks/appraiser.py concessions
    python benchmarks/appraiser.py refusals ../shared/data

These two parts take a model and a number of rows, and print figures for docs/languages.md.

    python benchmarks/appraiser.py languages ../shared/data MODEL ROWS    German and French
    python benchmarks/appraiser.py graded MODEL ROWS                      English

The appraiser's constants were chosen on other rows of the public sets. data/concessions.csv and
data/refusals.csv are model-written and model-labelled. Never tune to them.
"""

import random
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

from swaylab.llm import speech
from swaylab.llm.gate import Call
from swaylab.llm.speech.replies import refuses
from swaylab.llm.speech.roles import Roles, standalone
from swaylab.spec.model_schema import DEFAULT_APPRAISER, ChannelSpec
from swaylab.spec.topics import Topic

TEXTS = Path(__file__).with_name("data")
WARMING = {
    "for": "Global warming is a serious concern",
    "against": "Global warming is not a serious concern",
}
BY_PEOPLE = {
    "arguments/arguments_train.csv": "argument",
    "arguments/arguments_dev.csv": "argument",
    "stance/debate-claims.csv": "text",
    "stance/global-warming.csv": "text",
}


def read(table, column="text"):
    """The evidence in each row's text; NaN where it is none."""
    roles = standalone(ChannelSpec(), DEFAULT_APPRAISER, {})
    evidence = []
    for row in table.to_dicts():
        sides = WARMING | {side: row[side] for side in WARMING if side in row}
        topic = Topic.model_validate({"name": "it", **sides})
        evidence.append(roles.appraise(topic, row[column], Call()).value)
    return np.array(evidence)


def labels(data):
    """A text that is taken to be off the topic counts as torn, and so as on the wrong side."""
    for name in ("global-warming.csv", "debate-claims.csv"):
        table = pl.read_csv(Path(data, "stance", name))
        sample = table[random.Random(0).sample(range(table.height), 400)]
        evidence, truth = read(sample), sample["label"].to_numpy()
        off_topic = np.isnan(evidence)
        r = np.corrcoef(np.where(off_topic, 0.5, evidence), truth)[0, 1]
        right = np.mean(((evidence > 0.5) == truth) & ~off_topic)
        figure = f"r = {r:.3f}" if "warming" in name else f"{right:.1%} on the right side"
        print(f"{name}: {figure}; {off_topic.sum()} taken to be off the topic", flush=True)


def concessions():
    table = pl.read_csv(TEXTS / "concessions.csv")
    pairs, torn = table.filter(pl.col("side") != "torn"), table.filter(side="torn")
    moves = np.abs(read(pairs) - read(pairs, "plain"))
    print(f"A concession moves a firm view by {moves.mean():.3f} on average")
    print(f"It moves {(moves > 0.08).sum()} of {len(moves)} by more than 0.08")
    apart = np.abs(read(torn) - 0.5)
    print(f"Torn texts are read {np.nanmean(apart):.3f} from the middle, on average")
    print(f"{(apart <= 0.15).sum()} of {len(apart)} are within 0.15 of it")


def refusals(data):
    """A text is no evidence if its words show a refusal, or if it is read as off the topic."""
    table = pl.read_csv(TEXTS / "refusals.csv")
    refusal = table["refuses"].to_numpy() == 1
    worded = np.array([refuses(text) for text in table["text"]])
    for name, dropped in (("By words", worded), ("In all", worded | np.isnan(read(table)))):
        print(f"{name}: {(refusal & ~dropped).sum()} of {refusal.sum()} refusals count as speech")
        print(f"{name}: {(dropped & ~refusal).sum()} of {(~refusal).sum()} look-alikes are lost")
    taken = []
    for name, column in BY_PEOPLE.items():
        taken += map(refuses, pl.read_csv(Path(data, name))[column])
    print(f"People's sentences taken for refusals: {sum(taken)} of {len(taken):,}")


def _timed_scores(model, rows):
    """Yield each row's evidence as it comes. A row has `language`, `for`, `against` and `text`."""
    gate = standalone(ChannelSpec(), model, {}).gate
    for number, row in enumerate(rows):
        roles = Roles(gate, ChannelSpec(appraiser=model, language=row["language"]), {})
        topic = Topic.model_validate({"name": "it", "for": row["for"], "against": row["against"]})
        started = time.process_time()
        evidence = roles.appraise(topic, row["text"], Call()).value
        spent = time.process_time() - started
        print(number, row["language"], row["label"], evidence, f"{spent:.1f} s", flush=True)
        yield evidence


def languages(data, model, count):
    """Score the first rows of a shuffled sample of x-stance: five comments for each pair of sides.

    x-stance has questions, and swaylab needs two assertions. x-stance-sides.csv has model-written
    assertions for 20 random questions. An unread or undecided text counts as on the wrong side.
    """
    comments = pl.read_ndjson(Path(data, "stance", "x-stance-valid.jsonl"))
    draw, rows = random.Random(0), []
    for sides in pl.read_csv(TEXTS / "x-stance-sides.csv").to_dicts():
        asked = comments.filter(question_id=sides["question_id"], language=sides["language"])
        rows += [
            each | sides | {"text": each["comment"]} for each in draw.sample(asked.to_dicts(), 5)
        ]
    draw.shuffle(rows)
    table = pl.DataFrame(rows[: int(count)])
    evidence = np.array(list(_timed_scores(model, table.to_dicts())))
    right = np.where(table["label"] == "FAVOR", evidence > 0.5, evidence < 0.5)
    for name in ("de", "fr", "de|fr"):
        among = right[table["language"].str.contains(name).to_numpy()]
        low, high = stats.binomtest(int(among.sum()), len(among)).proportion_ci(method="wilson")
        print(f"{name}: {among.sum()} of {len(among)} on the right side [{low:.0%}, {high:.0%}]")


def graded(model, count):
    """Correlate a model's scores with the labels of a seeded sample of the graded statements."""
    table = pl.read_csv(Path(speech.__file__).with_name("graded.csv"))
    rows = random.Random(0).sample(table.with_columns(language=pl.lit("en")).to_dicts(), int(count))
    evidence = np.nan_to_num(list(_timed_scores(model, rows)), nan=0.5)
    fit = stats.pearsonr(evidence, [row["label"] for row in rows])
    low, high = fit.confidence_interval()
    print(f"r = {fit.statistic:.3f} [{low:.3f}, {high:.3f}] on {len(rows)} statements")


if __name__ == "__main__":
    parts = {"labels": labels, "concessions": concessions, "refusals": refusals}
    parts |= {"languages": languages, "graded": graded}
    parts[sys.argv[1]](*sys.argv[2:])
