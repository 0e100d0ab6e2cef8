"""The data behind the page's explorer: some runs in detail, within a fixed number of bytes."""

import json
from collections import deque
from typing import Any

import numpy as np

from swaylab.analysis.section import grouped, plain, shortened
from swaylab.dynamics.arrays import Flags, Floats, Ints, evenly
from swaylab.engine.replay import Replay, texts
from swaylab.engine.schedule import Schedule
from swaylab.minds.registry import mind_named
from swaylab.networks.network import Network
from swaylab.speech.replies import Status
from swaylab.store.journal import Journal
from swaylab.store.records import Agents, Round
from swaylab.tables.view import View

BUDGET = 4_000_000  # bytes
_RUNS, _AGENTS, _ROUNDS, _BINS = 12, 200, 101, 20
_STEPS = 40_000
_EDGES = 3000
_LONGEST = 2000  # characters of one text


def explorer(journal: Journal) -> list[dict[str, Any]]:
    """Conditions take turns, so that each has a run before any has two."""
    entries = [entry for entry in journal.entries() if entry.phases]
    queues = list(grouped(entries, lambda entry: entry.condition).values())
    queues = [queues[index] for index in evenly(len(queues), _RUNS)]
    wanted = [queue[turn] for turn in range(_RUNS) for queue in queues if turn < len(queue)][:_RUNS]
    runs: list[dict[str, Any]] = []
    room = BUDGET
    for entry in (entry for entry in wanted if journal.played(entry.run)):
        for shrink in (1, 3, 10, 50) if not runs else (1,):
            run = _Detail(View(journal, journal.load(entry), None, None), shrink).data()
            size = len(encode(run))
            if size <= room:
                runs.append(run | {"condition": _cut(shortened(entry.condition), 200)})
                break
        if (room := room - size) < size:
            break
    return runs


def encode(value: Any) -> str:
    """JSON that cannot close the script element in which it sits."""
    return json.dumps(plain(value), separators=(",", ":")).replace("<", "\\u003c")


def _cut(text: object, most: int) -> str:
    text = str(text)
    return text if len(text) <= most else f"{text[:most]}… [cut here; the export has it whole]"


def _neighbourhood(network: Network, most: int) -> Ints:
    """Everyone; or, of a large network, a connected part that is deep rather than wide."""
    if network.size <= most or network.speakers is None:
        return evenly(network.size, most)
    found: dict[int, None] = {}
    for origin in evenly(network.size, most).tolist():
        queue = deque([origin])
        while queue and len(found) < most:
            if (agent := queue.popleft()) not in found:
                found[agent] = None
                speakers, _ = network.heard_by(agent)
                queue.extend(speakers[evenly(len(speakers), 3)].tolist())
    return np.array(sorted(found))


def _rounded(values: Floats) -> Any:
    return values.round(3).tolist()


def _traits(agents: Agents, topic: int, agent: int) -> str:
    mind = agents.kinds[agents.kind[agent]]["mind"]
    values = {name: agents.trait(name)[topic, agent] for name in mind_named(mind).defaults(None)}
    if values.get("kappa") == np.inf:
        return "committed"
    named = [
        f"{'κ =' if name == 'kappa' else name.replace('_', '-')} {value:.3g}"
        for name, value in values.items()
        if np.isfinite(value)
    ]
    return ", ".join([f"{_cut(mind, 80)} mind", *named])


class _Detail:
    def __init__(self, view: View, shrink: int) -> None:
        self.view, self.network, self.shrink = view, view.run.phases[-1].network, shrink
        topics = len(view.topics)
        self.rounds = evenly(view.played, max(_ROUNDS // shrink, 2)).tolist()
        cells = _STEPS // shrink // (len(self.rounds) * topics)
        self.shown = _neighbourhood(self.network, max(min(_AGENTS, cells), 1))
        load = np.cumsum(self.network.degree[self.shown] + 1)
        self.detailed = self.shown[load <= cells]  # the agents whose every step is kept
        self.speakers = {agent: place for place, agent in enumerate(self.shown.tolist())}
        self.texts: dict[str, int] = {}

    def _text(self, text: str | None) -> int | None:
        return (
            self.texts.setdefault(_cut(text, _LONGEST // self.shrink), len(self.texts))
            if text
            else None
        )

    def _speaker(self, agent: int) -> int:
        return self.speakers.setdefault(agent, len(self.speakers))

    def _turn(self, record: Round, at: tuple[int, int]) -> str:
        """In a conversation, whom an utterance answers and which argument was read in it."""
        run, parts = self.view.run, []
        if record.reply_to is not None and record.reply_to[at] >= 0:
            parts.append(f"answers {run.name_of(int(record.reply_to[at]))}")
        if record.argument_read is not None and record.argument_read[at] >= 0:
            parts.append(f"argues {run.arguments[record.argument_read[at]].name}")
        return ", ".join(_cut(part, 80) for part in parts)

    def data(self) -> dict[str, Any]:
        view, run, schedule = self.view, self.view.run, Schedule(self.view.run)
        agents = view.run.phases[-1].agents
        opinions, counts, said = [], [], []
        talkers = np.concatenate([self.shown, np.arange(run.size, run.width)])
        for round_ in self.rounds:
            stage, record = schedule.at(round_), view.journal.round(run.id, round_)
            opinions.append(_rounded(record.opinion[:, self.shown]))
            everyone = record.opinion[:, : run.size]
            counts.append(
                [np.histogram(row[~np.isnan(row)], _BINS, (0, 1))[0].tolist() for row in everyone]
            )
            status, lost = record.statuses(), record.missing(view.judged)
            topic, place = np.nonzero(status[:, talkers])
            speakers = talkers[place]
            for at, text in zip(
                zip(topic.tolist(), speakers.tolist(), strict=True),
                texts(view.journal, stage, record, topic, speakers),
                strict=True,
            ):
                evidence = np.nan if record.evidence is None else record.evidence[at]
                word = (
                    "unreadable"
                    if lost[at] and status[at] == Status.OK
                    else Status(status[at]).word
                )
                if text or lost[at]:
                    numbers = _rounded(np.array([record.opinion[at], evidence]))
                    line = [round_, self._speaker(at[1]), at[0], self._text(text), *numbers, word]
                    said.append([*line, self._turn(record, at)])
        steps = self._steps()
        places, edges = _layout(self.network, self.shown)
        kinds = [agents.kinds[kind] for kind in agents.kind[self.shown]]
        return {
            "run": view.run.id,
            "size": run.size,
            "directed": self.network.directed,
            "topics": [
                {
                    "name": _cut(t.name, 80),
                    "for": _cut(t.for_, 200),
                    "against": _cut(t.against, 200),
                }
                for t in run.topics
            ],
            "rounds": self.rounds,
            "names": [_cut(name, 80) for name in view.ids.gather(list(self.speakers))],
            "agents": [
                {
                    "group": _cut(kind["group"], 80),
                    "judged": bool(view.judged[agent]),
                    "stepwise": mind_named(kind["mind"]).additive,
                    "persona": _cut(kind["persona"], 300),
                    "traits": [_traits(agents, t, agent) for t in range(len(view.topics))],
                    "at": place,
                    "detailed": bool(agent in self.detailed),
                }
                for agent, kind, place in zip(self.shown.tolist(), kinds, places, strict=True)
            ],
            "edges": edges,
            "opinions": opinions,
            "counts": counts,
            "said": said,
            "steps": steps,
            "texts": list(self.texts),
        }

    def _steps(self) -> list[list[Any]]:
        """Rows of round, listener, speaker, topic, text, evidence, before and after."""
        rows, journal = [], self.view.journal
        for steps in Replay(journal, self.view.run).steps(self.detailed):
            if steps.round in self.rounds:
                listeners, speakers, topics, via = map(
                    steps.indices, ("listener", "speaker", "topic", "via")
                )
                words = texts(journal, steps.played.stage, steps.played.said, via, speakers)
                numbers = np.array(
                    [steps.columns[name] for name in ("evidence", "before", "after")]
                ).T.round(4)
                each = zip(
                    listeners.tolist(),
                    speakers.tolist(),
                    topics.tolist(),
                    words,
                    numbers.tolist(),
                    strict=True,
                )
                rows += [
                    [steps.round, self.speakers[a], self._speaker(b), t, self._text(text), *n]
                    for a, b, t, text, n in each
                ]
        return rows


def _layout(network: Network, shown: Ints) -> tuple[list[list[float]], list[list[int]]]:
    """Places within the unit square, and the edges among those shown as [speaker, listener]."""
    import networkx as nx

    def heard(agent: int) -> Flags:
        everyone = network.speakers is None
        return shown != agent if everyone else np.isin(shown, network.heard_by(agent)[0])

    edges = [
        [source, target]
        for target, agent in enumerate(shown.tolist())
        for source in np.flatnonzero(heard(agent)).tolist()
    ]
    graph = nx.empty_graph(len(shown))
    graph.add_edges_from(edges)
    if nx.density(graph) > 0.8 or not edges:
        places = nx.circular_layout(graph)
    elif nx.is_connected(graph):
        places = nx.kamada_kawai_layout(graph)
    else:
        places = nx.spring_layout(graph, k=2 / len(shown) ** 0.5, seed=0)
    points = np.array([places[node] for node in range(len(shown))])
    points = (points - points.min(0) + 1e-9) / (np.ptp(points, axis=0) + 2e-9)
    return _rounded(points), edges if len(edges) <= _EDGES else [
        edges[i] for i in evenly(len(edges), _EDGES)
    ]
