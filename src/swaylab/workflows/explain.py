"""`swaylab explain`: tracing one agent's opinion back to the messages heard, and its actions."""

from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from swaylab.analysis.section import Findings, Section, called, grouped
from swaylab.errors import InputError
from swaylab.io.cells import identifier
from swaylab.llm.speech.replies import Status
from swaylab.numerics.arrays import Floats
from swaylab.report.tables.rounds import actions
from swaylab.report.tables.view import View
from swaylab.runner.replay import Replay, texts
from swaylab.runner.store.codec import PromptReader
from swaylab.runner.store.journal import Journal
from swaylab.sim.log import RoundRecord, RoundResult
from swaylab.sim.minds.base import Anchor
from swaylab.sim.state import State
from swaylab.wording import count, option

_QUOTED = 5
_NO_MOVE = 1e-9
Step = dict[str, Any]


def explain(journal: Journal, agent: str, run: int | None) -> Findings:
    """Return an account of why one agent holds its final opinion, with a section for each topic.

    Args:
        journal: The results folder's journal.
        agent: The agent's id, or its number after "#" as findings show it.
        run: The run's number. None takes the first run that has a stored round.
    """
    entry = next((e for e in journal.entries(run) if journal.played(e.run)), None)
    if entry is None:
        raise InputError(f"{journal.folder} has no stored round to explain yet.")
    if entry.settings.is_survey:
        raise InputError(
            f"{journal.folder} is a survey, which has no opinions to explain. The tables answers "
            "and calls hold each respondent's answers and prompts."
        )
    loaded = journal.load(entry)
    numbered = agent[1:].isdecimal() and agent == loaded.shown_as(
        min(int(agent[1:]), loaded.size - 1)
    )
    view = View(
        journal, loaded, None, loaded.name_of(int(agent[1:])) if numbered else identifier(agent)
    )
    if not len(view.chosen) or view.chosen[0] >= view.run.size:
        some = ", ".join(map(str, view.ids[:5]))
        raise InputError(f"Run {entry.run} has no agent {agent!r}. Its agents begin: {some}.")
    index = int(view.chosen[0])
    replay = Replay(journal, view.run)
    mind = next(mind for mind in replay.minds if mind.members[index])
    topicless = view.run.settings.topicless
    sections = [] if topicless else mind.explain(_Explanations(view, replay, index))
    absent = np.isnan(view.run.phases[0].agents.prior[:, index]) & (
        not (mind.is_llm() or topicless)
    )
    for at in np.flatnonzero(absent).tolist():
        name = sections[at].name
        sections[at] = Section(
            name, f"On {name}", ["The agent has no opinion on this topic, and takes no part."]
        )
    if view.run.settings.world:
        sections.insert(0, _by_actions(view, index, replay if topicless else None))
    notes = []
    if run is None and (others := len(journal.entries()) - 1):
        notes.append(f"There are {others:,} other runs; choose one with {option('run')}.")
    return Findings(f"Agent {agent} in run {entry.run}", notes, sections)


class _Explanations(NamedTuple):
    """The ways to explain one agent's opinion, from which the agent's mind chooses."""

    view: View
    replay: Replay
    agent: int

    def by_rounds(self) -> list[Section]:
        return _by_rounds(self.view, _heard(*self), self.agent)

    def by_shares(self, anchor: Callable[[int, int], Anchor]) -> list[Section]:
        return _by_shares(self.view, _heard(*self), self.replay.state, anchor, self.agent)

    def by_arguments(self, weights: Callable[[int, int], Floats]) -> list[Section]:
        return _by_arguments(self.view, self.replay, weights, self.agent)

    def by_words(self) -> list[Section]:
        return _by_words(*self)


def _by_actions(view: View, agent: int, talk: Replay | None) -> Section:
    """Return what an agent was shown in its world, what it did, and what it gained.

    Args:
        view: The run, with this agent chosen.
        agent: The agent's position.
        talk: The run's replay, if this section should also list the agent's conversations.
    """
    section = Section("actions", "What it was shown, did and gained")
    frames = [pl.DataFrame(columns) for columns in actions(view)]
    section.rows = [row for frame in frames for row in frame.fill_nan(None).to_dicts()]
    done = grouped(section.rows, itemgetter("round"))
    calls = view.journal.query(
        """SELECT id, round, prompt FROM uses JOIN calls USING (id) WHERE uses.run = ?
        AND uses.agent = ? AND purpose LIKE '%action %' ORDER BY round, purpose, id""",
        [view.run.id, agent],
    )
    reader = PromptReader(view.journal)
    shown: dict[int, list[str]] = defaultdict(list)
    for entry, round_, stored in calls:
        shown[round_] += (reader.whole(entry, stored) or "").splitlines()
    said = {
        played.conditions.round: _meetings(view, played, 0, agent)
        for played in (talk.rounds(np.array([agent])) if talk else ())
        if played.messages.texts
    }
    seen: set[str] = set()
    for round_ in sorted(done.keys() | {number for number, lines in said.items() if lines}):
        # A prompt repeats the rules and the history, so only its new lines are listed.
        lines = shown[round_]
        new = [line for line in dict.fromkeys(lines) if line.strip() and line not in seen]
        seen = set(lines) or seen
        deeds = "; ".join(map(_action_in_words, done.get(round_, ()))) or "no action"
        section.sentences += [f"Round {round_}: {deeds}.", *(f"    shown: {each}" for each in new)]
        section.sentences += said.get(round_, [])
    payoffs = [row["payoff"] for row in section.rows if row["payoff"] is not None]
    gained = f", and gained {sum(payoffs):g} in all" if payoffs else ""
    section.sentences.insert(0, f"The agent took {count(len(section.rows), 'action')}{gained}.")
    section.details = {"payoff": sum(payoffs) if payoffs else None}
    return section


def _action_in_words(row: dict[str, Any]) -> str:
    """Return a row of the actions table as words, such as "harvest 10, for a payoff of 10"."""
    if row["status"] != Status.OK.word:
        return f"nothing, because its reply was unusable ({row['status']})"
    words = row["action"] + ("" if row["asked"] is None else f" {row['asked']:g}")
    words += "" if row["target"] is None else f" (target {row['target']})"
    if row["amount"] not in (None, row["asked"]):
        words += f", of which it got {row['amount']:g}"
    if row["stated"] is not None:
        words += f", after announcing {row['stated']:g}"
    return words + ("" if row["payoff"] is None else f", for a payoff of {row['payoff']:g}")


def _heard(view: View, replay: Replay, agent: int) -> list[Step]:
    """Return a record of each message that moved an agent, with the speaker and the text."""
    heard = []
    for steps in replay.steps(np.array([agent])):
        conditions = steps.played.conditions
        speakers = steps.indices("speaker")
        columns = steps.indices("utterance")
        said = steps.played.messages
        for row, text in enumerate(
            texts(view.journal, conditions, said, steps.indices("via"), columns)
        ):
            step: Step = {name: float(column[row]) for name, column in steps.columns.items()}
            speaker = view.ids[int(speakers[row])]
            at = int(step["via"]), int(columns[row])
            read = -1 if said.argument_read is None else int(said.argument_read[at])
            step |= {"argument": view.arguments[read] if read >= 0 else None}
            heard.append(step | {"round": steps.round, "speaker": speaker, "text": text})
    return heard


def _quote(step: Step) -> str:
    argument = f", arguing “{step['argument']}”" if step["argument"] else ""
    return argument + (f": “{step['text']}”" if step["text"] else ".")


def _by_arguments(
    view: View, replay: Replay, weigh: Callable[[int, int], Floats], agent: int
) -> list[Section]:
    """Explain an opinion as its starting log-odds plus the arguments gained and lost."""
    held = []
    known = replay.state.knowledge
    state = replay.state
    frozen = np.zeros(len(view.topics), int)  # the last round in which it could move
    for conditions, record, _ in replay.rounds(np.array([agent])):
        held.append([each[agent].copy() for each in (known.since, known.source, known.taught_by)])
        after_moving = state.heard is not None and ~state.heard.conditions.committed[:, agent]
        frozen[~conditions.committed[:, agent] | after_moving] = conditions.round
        final = record.opinion[:, agent]
    sections = []
    for index, topic in enumerate(view.topics):
        section = Section(topic, f"On {topic}: {final[index]:.4f}")
        first = state.since[index, agent]
        then, _, _ = held[first]
        since, source, taught_by = held[max(frozen[index], first)]
        weights = weigh(index, agent) * ((since >= 0).astype(int) - (then >= 0))
        moving = [
            n for n, a in enumerate(view.run.arguments) if index in (a.topic, a.row) and weights[n]
        ]
        origin = "The agent started at" if first == 0 else f"In round {first} the agent stood at"
        scale = (
            "its log-share, before rescaling" if view.run.topics[index].option else "its log-odds"
        )
        section.sentences.append(
            f"{origin} {state.prior[index, agent]:.3f}. The arguments that it has since gained or "
            f"lost add {weights[moving].sum():+z.3f} to {scale}."
        )
        for number in sorted(moving, key=lambda number: -abs(weights[number])):
            name = view.arguments[number]
            speaker = int(source[number])
            round_ = int(since[number]) - 1
            row = {"argument": name, "log_odds": float(weights[number])}
            how = "which it no longer holds."
            if round_ >= 0:
                teller = view.run.name_of(speaker)
                row |= {"source": teller, "round": round_}
                messages = view.journal.round(view.run.id, round_).messages
                text = messages.audible(index, int(taught_by[number]))
                how = f"from {called(teller)} in round {round_}"
                how += _quote({"argument": None, "text": text})
            section.rows.append(row)
            section.sentences.append(f"{weights[number]:+.3f} for “{name}”, {how}")
        section.details = {"opinion": float(final[index])}
        sections.append(section)
    return sections


def _by_rounds(view: View, heard: list[Step], agent: int) -> list[Section]:
    """Explain an opinion by what the agent heard in each round, and how far it then moved."""
    path = []
    reached = []
    for round_ in range(view.played):
        record = view.journal.round(view.run.id, round_)
        path.append(record.opinion[:, agent].copy())
        reached.append(record.reached[:, agent].copy())
    steps = grouped(heard, lambda step: (step["topic"], step["round"]))
    sections = []
    for index, topic in enumerate(view.topics):
        section = Section(topic, f"On {topic}: {path[-1][index]:.4f}")
        for round_, (now, then) in enumerate(pairwise(opinions[index] for opinions in path)):
            counted = steps.get((index, round_), [])
            after = reached[round_ + 1][index]
            weights = [step["weight"] for step in counted]
            mean = (
                np.average([s["evidence"] for s in counted], weights=weights) if counted else None
            )
            row = {"round": round_, "before": now, "counted": len(counted), "mean_evidence": mean}
            section.rows.append(row | {"after": after})
            if then != after:
                section.sentences.append(f"In round {round_ + 1} its view was set to {then:.3f}.")
        moves = sorted(section.rows, key=lambda row: -abs(row["after"] - row["before"]))
        moves = [r for r in moves if r["counted"] and abs(r["after"] - r["before"]) > _NO_MOVE]
        summary = f"The agent started at {path[0][index]:.3f}, and messages moved it in "
        section.sentences.insert(0, f"{summary}{len(moves):,} of {count(len(path) - 1, 'round')}.")
        for row in moves[:_QUOTED]:
            weightiest = max(steps[index, row["round"]], key=_pull)
            quote = _quote(weightiest)
            section.sentences.append(
                f"Round {row['round']}: from {row['before']:.3f} to {row['after']:.3f}, on "
                f"{count(row['counted'], 'message')} with a mean of {row['mean_evidence']:.2f}, "
                f"such as {called(weightiest['speaker'])}'s, counted as "
                f"{weightiest['evidence']:.2f}{quote}"
            )
        section.details = {"opinion": float(path[-1][index])}
        sections.append(section)
    return sections


def _pull(step: Step) -> float:
    """Return how far a message's evidence lay in the direction in which the agent then moved."""
    return step["weight"] * (step["evidence"] - step["before"]) * (step["after"] - step["before"])


def _by_shares(
    view: View, heard: list[Step], state: State, anchor: Callable[[int, int], Anchor], agent: int
) -> list[Section]:
    """Explain a belief as (κ b₀ + Σ wₖ eₖ Dₖ) / (κ + m). Dₖ is the forgetting since message k."""
    final = view.journal.round(view.run.id, view.played - 1).opinion[:, agent]
    sections = []
    for index, topic in enumerate(view.topics):
        since = int(state.since[index, agent])
        prior = float(state.prior[index, agent])
        counted = [s for s in heard if s["topic"] == index and s["round"] >= since]
        kappa, total = map(float, anchor(index, agent))
        remembered = 1.0
        for step in reversed(counted):
            step["share"] = step["weight"] * remembered / total
            step["contribution"] = step["share"] * step["evidence"]
            remembered *= step["decay"]
        own = kappa / total if counted else 1.0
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
        made = grouped((step for step in counted if step["argument"]), itemgetter("argument"))
        by_argument = {name: sum(step["share"] for step in said) for name, said in made.items()}
        if by_argument:
            ranked = sorted(by_argument.items(), key=lambda each: -each[1])
            listed = ", ".join(f"“{name}” {share:.1%}" for name, share in ranked)
            section.sentences.append(f"The shares that came with an argument are: {listed}.")
        weightiest = sorted(counted, key=lambda step: -step["share"])[:_QUOTED]
        for step in weightiest:
            link = "" if step["via"] == index else f" on {view.topics[int(step['via'])]}"
            quote = _quote(step)
            section.sentences.append(
                f"{step['share']:.1%} from {called(step['speaker'])}{link} in round "
                f"{step['round']}, counted as {step['evidence']:.2f}{quote}"
            )
        quoted = [
            {k: s[k] for k in ("round", "speaker", "evidence", "share", "text")} for s in weightiest
        ]
        section.details = {"opinion": float(final[index]), "weightiest": quoted}
        section.details |= {"arguments": by_argument} if by_argument else {}
        sections.append(section)
    return sections


def _by_words(view: View, replay: Replay, agent: int) -> list[Section]:
    """Explain an LLM agent by what it was shown and said, with its notes and private answers."""
    rows = view.run.topics
    worded = not view.run.settings.channel.simulated
    topics = [at for at, row in enumerate(rows) if not (worded and row.place)]
    names = [rows[at].topic if worded else rows[at].name for at in topics]
    sections = [Section(name, f"On {name}", details={"rounds": []}) for name in names]
    shown: dict[int, list[dict[str, Any]]] = {at: [] for at in topics}
    for played in replay.rounds(np.array([agent])):
        conditions, record, _ = played
        for topic, section in zip(topics, sections, strict=True):
            heard = _delivered(view, played, topic, agent)
            private = _in_private(record, topic, agent)
            spoken = record.latest.texts
            said = spoken[topic][agent] if spoken else None
            opinion = float(record.opinion[topic, agent])
            lead = f"Round {conditions.round}: {_held(view, record, topic, agent)}"
            if played.delivery.shown is not None:  # a world shows messages before agents write
                shown[topic], heard = heard, []
            idle = not (said or private or heard or shown[topic]) and conditions.round > 0
            if idle and view.run.settings.world and not conditions.final:
                continue
            if not conditions.in_meetings:
                section.sentences += map(_shown, shown[topic])
                section.sentences += [lead + (f", saying “{said}”" if said else ""), *private]
                given, shown[topic] = shown[topic], heard
            else:
                given = heard
                section.sentences += [lead, *private, *_meetings(view, played, topic, agent)]
            section.details["rounds"].append(
                {"round": conditions.round, "shown": given, "said": said, "opinion": opinion}
            )
    return sections


def _held(view: View, record: RoundRecord, topic: int, agent: int) -> str:
    """Return an agent's opinion as text: a score, an estimate, or the chosen option."""
    row = view.run.topics[topic]
    opinion = record.opinion[topic, agent]
    if np.isnan(opinion):
        return "no answer" if row.answered else "no score"
    if row.option and record.messages.texts is None and not record.statements:
        return f"{opinion:.3f}"  # in a dry run, each option has a section with its own share
    return row.form.show(record.opinion[topic : topic + max(len(row.among), 1), agent].tolist())


def _delivered(view: View, played: RoundResult, topic: int, agent: int) -> list[dict[str, Any]]:
    """Return the speaker, text and opinion of each message that an agent got in a round."""
    messages = played.messages
    return [
        {
            "speaker": view.ids[messages.place(message).speaker],
            "text": messages.audible(topic, message),
            "opinion": float(messages.opinion[topic, message]),
        }
        for message in played.delivery.to(np.array([agent])).speaker.tolist()
        if messages.audible(topic, message)
        or (messages.texts is None and messages.statuses()[topic, message])
    ]


def _shown(each: dict[str, Any]) -> str:
    words = f"“{each['text']}”" if each["text"] else f"{each['opinion']:.3f}"
    return f"    shown, from {called(each['speaker'])}: {words}"


def _meetings(view: View, played: RoundResult, topic: int, agent: int) -> list[str]:
    """Return an agent's meetings of a round as conversations, or else the numbers that it got."""
    messages = played.messages
    if messages.speaker is None:
        return list(map(_shown, _delivered(view, played, topic, agent)))
    only = np.array([agent])
    lines = []
    for message in np.union1d(played.delivery.to(only).speaker, messages.written_by(only)).tolist():
        speaker, meeting, _ = messages.place(message)
        if text := messages.audible(topic, message):
            who = "it" if speaker == agent else called(view.ids[speaker])
            where = f"meeting {meeting}, " if meeting >= 0 else ""
            payoff = np.nan if messages.payoff is None else messages.payoff[topic, message]
            paid = f", for {payoff:g} points" if speaker == agent and np.isfinite(payoff) else ""
            lines.append(f"    {where}{who}: “{text}”{paid}")
    return lines


def _in_private(record: RoundRecord, topic: int, agent: int) -> list[str]:
    """Return a line for each of an agent's private statements, notes and answers in a round."""
    own = agent, topic
    stated = [each.text for each in record.statements if (each.agent, each.topic) == own]
    notes = [each.text for each in record.notes if (each.agent, each.topic) == own]
    answers = [each for each in record.answers if (each.agent, each.topic) == own]
    return [
        *(f"    in private: “{text}”" for text in stated),
        *(f"    its notes: “{text}”" for text in notes),
        *(f"    {each.question}: {each.answer or Status(each.status).word}" for each in answers),
    ]
