"""Why an agent holds its opinion.

A belief is exactly  (κ b₀ + Σ wₖ eₖ Dₖ) / (κ + m),  where Dₖ is the forgetting since step k.
"""

from typing import Any

import numpy as np

from swaylab.analysis.findings import Findings
from swaylab.analysis.section import Section, grouped
from swaylab.analysis.tables import View
from swaylab.errors import InputError
from swaylab.files.table import identifier
from swaylab.simulation import replay
from swaylab.simulation.spoken import audible
from swaylab.store.journal import Journal

_QUOTED = 5


def explain(journal: Journal, agent: str, run: int | None) -> Findings:
    entry = next((e for e in journal.entries(run) if journal.played(e.run)), None)
    if entry is None:
        raise InputError(f"{journal.folder} has no stored round to explain yet.")
    view = View(journal, journal.load(entry), None, identifier(agent))
    if not len(view.chosen) or view.chosen[0] >= view.world.size:
        some = ", ".join(map(str, view.ids[:5]))
        raise InputError(f"Run {entry.run} has no agent {agent!r}. Its agents begin: {some}.")
    index = int(view.chosen[0])
    sections = _context(view, index) if view.world.context[index] else _belief(view, index)
    others = len(journal.entries()) - 1 if run is None else 0
    notes = [f"There are {others:,} other runs; choose one with --run."] * bool(others)
    return Findings(f"Agent {agent} in run {entry.run}", notes, sections)


def _belief(view: View, agent: int) -> list[Section]:
    heard: list[dict[str, Any]] = []
    for steps in replay.steps(view.journal, view.run, np.array([agent])):
        speakers = steps.indices("speaker")
        texts = replay.texts(
            view.journal, steps.world, steps.record, steps.indices("via"), speakers
        )
        for row, text in enumerate(texts):
            step = {name: float(column[row]) for name, column in steps.columns.items()}
            heard.append(
                step | {"round": steps.round, "speaker": view.ids[int(speakers[row])], "text": text}
            )
        world = steps.world
    if not heard:
        world = view.world
        for round_ in range(view.played):
            world.begin(round_)
    final = view.journal.round(view.run.id, view.played - 1).opinion[:, agent]
    sections = []
    for index, topic in enumerate(view.topics):
        since, prior = int(world.since[index, agent]), float(world.beliefs.prior[index, agent])
        counted = [s for s in heard if s["topic"] == index and s["round"] >= since]
        total = float(world.anchored[index, agent] + world.beliefs.count[index, agent])
        remembered = 1.0
        for step in reversed(counted):
            step["share"] = step["weight"] * remembered / total
            step["contribution"] = step["share"] * step["evidence"]
            remembered *= step["decay"]
        own = float(world.anchored[index, agent]) / total if counted else 1.0
        origin = "its starting view" if since == 0 else f"the view set in round {since}"
        section = Section(topic, f"On {topic}: {final[index]:.4f}")
        section.rows = [
            {"source": origin, "steps": None, "share": own, "contribution": own * prior}
        ]
        shares: list[dict[str, Any]] = [
            {
                "source": f"agent {speaker}",
                "steps": len(said),
                **{k: sum(s[k] for s in said) for k in ("share", "contribution")},
            }
            for speaker, said in grouped(counted, lambda step: step["speaker"]).items()
        ]
        section.rows += sorted(shares, key=lambda row: -row["share"])
        section.sentences.append(
            f"{own:.1%} of this opinion is {origin}, "
            f"{prior:.3f}, and {1 - own:.1%} is what it heard in "
            f"{len(counted):,} steps. The contributions below add up to it exactly."
        )
        weightiest = sorted(counted, key=lambda step: -step["share"])[:_QUOTED]
        for step in weightiest:
            link = f" on {view.topics[int(step['via'])]}" * (step["via"] != index)
            quote = f": “{step['text']}”" if step["text"] else "."
            section.sentences.append(
                f"{step['share']:.1%} from agent {step['speaker']}{link} in round {step['round']}, "
                f"counted as {step['evidence']:.2f}{quote}"
            )
        quoted = [
            {k: s[k] for k in ("round", "speaker", "evidence", "share", "text")} for s in weightiest
        ]
        section.details = {"opinion": float(final[index]), "weightiest": quoted}
        sections.append(section)
    return sections


def _context(view: View, agent: int) -> list[Section]:
    sections = [Section(topic, f"On {topic}", details={"rounds": []}) for topic in view.topics]
    shown: list[list[dict[str, Any]]] = [[] for _ in sections]
    for round_ in range(view.played):
        record = view.journal.round(view.run.id, round_)
        speakers, _ = view.world.begin(round_).network.heard_by(agent)
        for index, section in enumerate(sections):
            said = record.texts[index][agent] if record.texts else None
            opinion = float(record.opinion[index, agent])
            section.sentences += [
                f"    shown, from agent {each['speaker']}: "
                + (f"“{each['text']}”" if each["text"] else f"{each['opinion']:.3f}")
                for each in shown[index]
            ]
            score = "no score" if np.isnan(opinion) else f"{opinion:.3f}"
            section.sentences.append(f"Round {round_}: {score}" + f", saying “{said}”" * bool(said))
            section.details["rounds"].append(
                {"round": round_, "shown": shown[index], "said": said, "opinion": opinion}
            )
            shown[index] = [
                {
                    "speaker": view.ids[speaker],
                    "text": audible(record, index, speaker),
                    "opinion": float(record.opinion[index, speaker]),
                }
                for speaker in speakers.tolist()
                if record.texts is None or audible(record, index, speaker)
            ]
    return sections
