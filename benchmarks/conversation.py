"""How well agents converse with the embedded models. Prints figures for docs/performance.md.

python benchmarks/conversation.py replies FOLDER    (resumes; needs the `transformers` extra)

The prompts were written on rail, waterworks and school uniforms, which are not used here.
`benchmarks/ideas.py` tests the reader on people's writing.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import swaylab
from swaylab.analysis.stats.calibration import leak
from swaylab.numerics.belief import MIDPOINTS
from swaylab.spec.model_schema import CONVERSING
from swaylab.workflows.appraise import appraise_file

SECOND = "local/MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
# The two assertions, then three arguments for and three against.
TOPICS = {
    "phones": (
        "Schools should ban mobile phones",
        "Schools should allow mobile phones",
        "Phones distract pupils in lessons",
        "Bullying spreads through messaging apps",
        "Pupils use phones to cheat in tests",
        "Parents need to reach children in emergencies",
        "Phones are useful for looking things up",
        "Teachers have no time to police a ban",
    ),
    "stadium": (
        "The city should build a new stadium",
        "The city should renovate the old stadium",
        "Construction would create jobs",
        "Big concerts need more seats",
        "Wheelchair users cannot enter the old stands",
        "A new building would put the city in debt",
        "The old ground is part of our history",
        "The new site would destroy a park",
    ),
    "office": (
        "The company should let staff work from home",
        "The company should require staff to work in the office",
        "Commuting wastes hours every week",
        "A smaller office would save rent",
        "Parents could look after their children",
        "Beginners learn by watching colleagues",
        "Working alone makes people lonely",
        "Customer data is less secure at home",
    ),
}
NAMES = [f"{side}-{n}" for side in ("for", "against") for n in (1, 2, 3)]
FIXED = {"kappa": "inf", "persona": "a resident"}


def study() -> dict[str, object]:
    """Beliefs are fixed and spread evenly. Five agents are never given an argument."""
    scenarios = {
        topic: {
            "topics": [{"name": topic, "for": texts[0], "against": texts[1]}],
            "arguments": [
                {"name": name, "text": text, "side": name[:-2]}
                for name, text in zip(NAMES, texts[2:], strict=True)
            ],
        }
        for topic, texts in TOPICS.items()
    }
    return {
        "rounds": 4,
        "network": {"kind": "complete"},
        "groups": {
            "arguing": {"count": 12, "opinion": [0.03, 0.97], **FIXED},
            "bare": {"count": 5, "opinion": [0.15, 0.85], **FIXED},
        },
        "interventions": {n: {"kind": "debunk", "argument": n, "group": "bare"} for n in NAMES},
        "scenarios": scenarios,
    }


def study_without_arguments() -> dict[str, object]:
    """The five agents alone. In `study` they seldom reply, as nobody answers a debunked claim."""
    whole = study()
    return {key: whole[key] for key in ("rounds", "network")} | {
        "groups": {"bare": whole["groups"]["bare"]},
        "conversation": {},
        "scenarios": {
            name: {"topics": each["topics"]} for name, each in whole["scenarios"].items()
        },
    }


def replies_in(results: swaylab.Results) -> pl.DataFrame:
    """Each reply, with its stance's level and the evidence in the message that it answers."""
    said = results.utterances().filter(status="ok")
    heard = said.select("run", round=pl.col("round") + 1, reply_to="agent", heard="evidence")
    answers = said.join(heard, ["run", "round", "reply_to"])
    answers = answers.select("topic", "stance", "text", "drafts", "heard", "evidence")
    return answers.with_columns(level=MIDPOINTS[answers["stance"].to_numpy() - 1])


def appraised(texts: pl.DataFrame, changes: dict):
    with tempfile.TemporaryDirectory() as folder:
        texts.write_csv(path := Path(folder, "texts.csv"))
        return appraise_file(path, None, changes, False).table


def seconds(results: swaylab.Results) -> pl.DataFrame:
    """An utterance, in each round of each run."""
    calls = (
        results.calls()
        .drop_nulls("round")
        .with_columns(pl.col("sent").str.to_datetime(time_zone="UTC"))
    )
    span = (pl.max("sent") - pl.min("sent")).dt.total_seconds() / pl.n_unique("agent")
    return calls.group_by("run", "round").agg(seconds=span).sort("run", "round")


def replies(folder: str) -> None:
    results = swaylab.run(swaylab.Study(study()), Path(folder, "conversing"))
    said = results.utterances().filter(status="ok")
    without = swaylab.run(swaylab.Study(study_without_arguments()), Path(folder, "bare"))
    answers = pl.concat([replies_in(results), replies_in(without)])
    print(f"{answers.height} replies, {(answers['drafts'] > 1).sum()} of them redrafted")
    print("Saying 'you' or 'your':", answers["text"].str.contains(r"(?i)\byour?\b").sum())
    print(f"r: {answers.select(pl.corr('level', 'evidence')).item():.3f}")
    print(answers.group_by("topic").agg(r=pl.corr("level", "evidence")).sort("topic").rows())
    print(f"Leak: {leak(*answers.select('stance', 'heard', 'evidence').to_numpy().T):+.3f}")
    meant = said.drop_nulls("argument")
    print(f"Read as meant: {(meant['argument'] == meant['argument_read']).sum()} of {meant.height}")
    sides = pl.DataFrame(
        [(n, *t[:2]) for n, t in TOPICS.items()], ["topic", "for", "against"], orient="row"
    )
    texts = answers.join(sides, "topic", maintain_order="left").select("text", "for", "against")
    second = appraised(texts, {"channel.appraiser": SECOND})["evidence"]
    print(f"r by {SECOND}: {np.corrcoef(answers['level'], second)[0, 1]:.3f}", flush=True)
    plain = {key: study()[key] for key in ("network", "groups")} | {"rounds": 2}
    plain |= {"topics": study()["scenarios"]["office"]["topics"], "channel": CONVERSING}
    alone = seconds(swaylab.run(swaylab.Study(plain), Path(folder, "plain")))["seconds"][-1]
    times = seconds(results).filter(run=len(TOPICS) - 1)["seconds"]  # its examples are cached
    reply = times[1:].median()
    print(
        f"A reply takes {reply:.1f} s: {reply / times[0]:.2f} times an opening with an argument, "
        f"and {reply / alone:.2f} times an utterance outside a conversation"
    )


if __name__ == "__main__":
    {"replies": replies}[sys.argv[1]](sys.argv[2])
