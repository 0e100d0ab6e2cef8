"""Asking a run's exposures who speaks, meets and hears, and delivering each message.

An agent gets the messages of its neighbours, and of every broadcaster whose audience it is in.

The decisions of a user's own exposure are stored in each round's record, so that the run can be
replayed without the user's code.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from swaylab.errors import InputError, StudyStopped
from swaylab.numerics import meetings
from swaylab.numerics.arrays import Floats, Ints, widened
from swaylab.numerics.network import Hearing, Network
from swaylab.sim.conditions import Agenda, Conditions
from swaylab.sim.exposures.base import Exposure, Occasion, Platform, Ranking, exposures_of
from swaylab.sim.log import Delivery, Messages, RoundRecord, RoundResult
from swaylab.sim.records import Run
from swaylab.spec.registry import EXPOSURES, guarded


def delivered(conditions: Conditions, network: Network) -> Delivery:
    """Return the delivery along a network under a round's broadcasts and discredits.

    Each speaker is taken to have one message. `by_message` adapts the result to meetings' turns.
    """
    return _discredited(_with_broadcasters(conditions._replace(network=network)), conditions)


def _with_broadcasters(conditions: Conditions) -> Delivery:
    """Add the broadcasters. A broadcaster's weight is in units of its listener's mean neighbour."""
    network = conditions.network
    if conditions.present.shape[1] == network.size:
        return Delivery.along(network)
    weights = {speaker: each.weight for speaker, each in conditions.broadcasts.items()}
    shown = scaled = _joined(conditions, network.hearing.weights, weights, np.ones(network.size))
    if network.weights is not None:
        means = network.matrix().sum(axis=1) / np.maximum(network.degree, 1)
        shown = _joined(
            conditions, network.weights, weights, np.where(network.degree > 0, means, 1)
        )
    delivery = Delivery(
        shown, Hearing(scaled.starts, scaled.speakers, scaled.weights), shown.weights
    )
    if any(weight != 1 for weight in weights.values()):
        equal = dict.fromkeys(weights, 1.0)
        plain = _joined(conditions, network.hearing.weights, equal, np.ones(network.size))
        delivery.unscaled = Hearing(plain.starts, plain.speakers, plain.weights)
    return delivery


def _joined(
    conditions: Conditions, weights: Floats | None, broadcast: Mapping[int, float], unit: Floats
) -> Network:
    """Return the network with these `weights`, plus edges from broadcasters to their audiences."""
    edges = conditions.network.matrix(weights).tocoo()
    parts = [(edges.col, edges.row, edges.data)]
    for speaker, (audience, *_) in conditions.broadcasts.items():
        heard = broadcast[speaker] * unit[audience]
        parts.append((np.full(len(audience), speaker), audience, heard))
    sources, targets, weights = map(np.concatenate, zip(*parts, strict=True))
    return Network.from_pairs(conditions.present.shape[1], sources, targets, weights, True)


def _discredited(delivery: Delivery, conditions: Conditions) -> Delivery:
    """Lower the trust in discredited speakers. That trust is not given to the others."""
    if not conditions.distrusts:
        return delivery
    edges = delivery.network.matrix().tocoo()
    scaled = delivery.hearing.weights
    credit = np.ones(edges.nnz)
    for each in conditions.distrusts:
        credit[np.isin(edges.row, each.agents) & np.isin(edges.col, each.sources)] *= each.weight
    kept = credit > 0
    starts = edges.row[kept].searchsorted(np.arange(delivery.network.size + 1))
    network = Network(starts, edges.col[kept], (edges.data * credit)[kept], True)
    weights = credit if scaled is None else scaled * credit
    hearing = Hearing(starts, network.speakers, weights[kept])
    unscaled = delivery.unscaled or delivery.hearing
    return Delivery(network, hearing, network.weights, credit[kept], unscaled)


def within_meetings(meeting: Ints, hosts: Ints | None) -> Network:
    """Return the network in which the members of each meeting, host included, hear each other."""
    network = Network(*meetings.among(meeting))
    if hosts is None:
        return network
    guests = np.flatnonzero(meeting >= 0)
    theirs = hosts[meeting[guests]]
    listeners, speakers, _ = network.hearing.edges(guests)
    sources = np.concatenate([speakers, guests, theirs])
    targets = np.concatenate([listeners, theirs, guests])
    return Network.from_pairs(network.size, sources, targets, None, True)


def by_message(conditions: Conditions, messages: Messages, delivery: Delivery) -> Delivery:
    """Return a delivery with an edge for each message, from one with an edge for each speaker.

    Args:
        conditions: The round's conditions, which say who is in which meeting.
        messages: The round's messages. A guest gets only those of its own meeting from a host.
        delivery: Who hears whom.
    """
    if messages.speaker is None or messages.meeting is None or conditions.meeting is None:
        return delivery
    width = conditions.run.width
    message_meeting = messages.meeting
    listener_meeting = widened(conditions.meeting, width, -1)
    order = np.argsort(messages.speaker, kind="stable").astype(np.int32)
    written = Hearing(messages.speaker[order].searchsorted(np.arange(width + 1)), order, None)

    def expanded(hearing: Hearing) -> tuple[Hearing, Ints]:
        """Return the edges by message, with the speaker's edge that each one came from."""
        listeners, speakers, _ = hearing.edges(np.arange(width))
        edges = np.repeat(np.arange(len(speakers)), np.diff(written.starts)[speakers])
        heard = written.edges(speakers).speaker
        theirs, its = listener_meeting[listeners[edges]], message_meeting[heard]
        present = (theirs == its) | (theirs < 0) | (its < 0)
        edges = edges[present]
        starts = listeners[edges].searchsorted(np.arange(width + 1))
        return Hearing(starts, heard[present], _at(hearing.weights, edges)), edges

    hearing, edges = expanded(delivery.hearing)
    return replace(
        delivery,
        hearing=hearing,
        weights=_at(delivery.weights, edges),
        credit=_at(delivery.credit, edges),
        unscaled=delivery.unscaled and expanded(delivery.unscaled)[0],
    )


def _at(values: Floats | None, edges: Ints) -> Floats | None:
    return None if values is None else values[edges]


def joined(messages: Messages, by_turn: Sequence[tuple[Ints, Delivery]]) -> Delivery:
    """Return a round's delivery, given each turn's messages and the delivery decided for them."""
    last = by_turn[-1][1]
    if all(delivery is last for _, delivery in by_turn):
        return last
    everyone = np.arange(last.network.size)

    def join(hearings: Sequence[Hearing]) -> Hearing:
        """Take each turn's edges from its own hearing."""
        edges = [hearing.edges(everyone) for hearing in hearings]
        kept = np.concatenate(
            [np.isin(each.speaker, turn) for each, (turn, _) in zip(edges, by_turn, strict=True)]
        )
        listener, message, weight = (
            np.concatenate(part)[kept] for part in zip(*edges, strict=True)
        )
        order = np.lexsort((message, messages.speakers(message), listener))
        starts = listener[order].searchsorted(np.arange(len(everyone) + 1))
        return Hearing(starts, message[order], weight[order])

    parts = [delivery for _, delivery in by_turn]
    own_units = join([each.hearing._replace(weights=each.weights) for each in parts])
    listener, message, weight = own_units.edges(everyone)
    pairs, first = np.unique([messages.speakers(message), listener], axis=1, return_index=True)
    return Delivery(
        Network.from_pairs(len(everyone), pairs[0], pairs[1], weight[first], True),
        join([each.hearing for each in parts]),
        own_units.weights,
        join([each.hearing._replace(weights=each.credit) for each in parts]).weights,
        last.unscaled and join([each.unscaled or each.hearing for each in parts]),
        last.standing,
    )


_NETWORK_PARTS = ("starts", "speakers", "weights", "directed")


class Exposures:
    """Exposures applies all of a run's exposures in turn.

    In each round, call `meet`, then `deliver` for each turn, and then `close_round`.

    Args:
        run: The run. In an isolated control no exposure applies, so nobody meets.
        own: The user's own kinds of exposure. Any other kind of a user's is only replayed.
        rankings: The user's own rankings, by name.
    """

    def __init__(
        self, run: Run, own: Mapping[str, type[Exposure]], rankings: Mapping[str, Ranking]
    ) -> None:
        every = [phase.settings for phase in run.phases if run.control != "isolated"]
        self._kinds = {
            name: (kind if EXPOSURES.built_in(name) else own.get(name, Exposure))(run, rankings)
            for name, kind in exposures_of(*every).items()
        }
        self._platform = Platform(run) if self._kinds else None
        self._watching = self.taking("speakers", "show", "rewire") or not all(
            kind.built_in() for kind in self._kinds.values()
        )
        self._given = self._ties = run.phases[0].network  # before and after any rewiring
        self._new_ties: dict[tuple[int, int], bool] = {}  # a world's changes that are still to make
        self._retied = False
        self._along_ties: tuple[Network, Delivery] | None = None
        # The rest is of the present round.
        self._decided: dict[str, Any] = {}
        self._stored = False
        self._by_turn: list[tuple[Ints, Delivery]] = []
        self._shown: Network | None = None
        self._last_shown: dict[str, Network] = {}  # by each of the user's own exposures

    def retie(self, changes: Ints) -> None:
        """Take a world's changes to the network, as rows of listener, speaker and whether tied."""
        self._retied = True
        self._new_ties |= {(a, b): bool(tied) for a, b, tied in changes.tolist()}

    def ties(self) -> Network:
        """Return the network as it stands. A world's changes are made only once it is needed."""
        if self._new_ties:
            edges = self._ties.matrix().todok()
            for edge, tied in self._new_ties.items():
                edges[edge] = (edges[edge] or 1) * tied
            self._ties = Network.from_matrix(edges.tocsr(), True)
            self._new_ties = {}
        return self._ties

    def taking(self, *steps: str) -> bool:
        """Return whether any exposure may do something in one of these steps."""
        kinds = self._kinds.values()
        return any(kind.takes(step) or not kind.name for kind in kinds for step in steps)

    def meet(self, conditions: Conditions, record: RoundRecord | None) -> Conditions:
        """Add who speaks and who meets to a round's conditions. A stored round has a `record`."""
        if conditions.changed and not (
            (self._retied or self.taking("rewire")) and _same(conditions.network, self._given)
        ):
            self._given = self._ties = conditions.network
        if conditions.changed:
            self._along_ties = None
        self._stored = record is not None
        self._decided = {} if record is None else record.decided
        self._by_turn = []
        self._last_shown = {}
        occasions = list(self._occasions(conditions, self.ties())) if self._kinds else []
        if conditions.final and any(kind.takes("meet") for kind, _ in occasions):
            nobody = np.full(conditions.run.size, -1, np.int32)  # since nobody would listen
            return conditions._replace(meeting=nobody, speaking=np.zeros_like(conditions.speaking))
        if conditions.final or (record is not None and record.messages.evidence is None):
            return conditions
        for kind, occasion in occasions:
            occasion = replace(occasion, conditions=conditions)
            speaks = self._ask(kind, "speakers", occasion)
            if kind.built_in() and record is not None and record.meeting is not None:
                meeting = record.meeting[0, : conditions.run.size] if kind.takes("meet") else None
            else:
                meeting = self._ask(kind, "meet", occasion)
            if meeting is not None:
                if conditions.meeting is not None:
                    raise InputError(f"[{occasion.name}] holds meetings, and so does another.")
                agenda = self._ask(kind, "agenda", occasion, meeting) or Agenda()
                conditions = conditions._replace(meeting=meeting, agenda=agenda)
                meets = meeting >= 0
                if agenda.hosts is not None:
                    meets[agenda.hosts] = True
                speaks = meets & (True if speaks is None else speaks)
            if speaks is not None:
                speaking = conditions.speaking & widened(speaks, conditions.run.width, True)
                conditions = conditions._replace(speaking=speaking)
        return conditions

    def deliver(self, conditions: Conditions, said: RoundRecord, turn: Ints) -> Delivery:
        """Decide who gets the messages of one turn.

        Args:
            conditions: The round's conditions, as `meet` gave them.
            said: The round's record.
            turn: The messages that have just been spoken.

        Returns:
            A delivery of the whole round, of which only the edges of this turn's messages hold.
        """
        if conditions.posting:
            nobody = Network(np.zeros(conditions.run.width + 1, np.int64), np.zeros(0, np.int32))
            self._by_turn.append((turn, replace(Delivery.along(nobody), standing=self._ties)))
            return self._by_turn[-1][1]
        if self._along_ties is None or self._along_ties[0] is not self.ties():
            self._along_ties = self.ties(), delivered(conditions, self.ties())
        delivery = along_ties = self._along_ties[1]
        if self._platform and self._heard(conditions, said):
            if self._watching:
                self._platform.see(said, [*(each for each, _ in self._by_turn), turn])
            if self._by_turn and not self.taking("show"):
                delivery = self._by_turn[-1][1]
            elif (shown := self._show(conditions, said)) is not self._ties:
                if self._by_turn and self._shown is not None and _same(shown, self._shown):
                    delivery = self._by_turn[-1][1]
                else:
                    delivery = replace(delivered(conditions, shown), standing=along_ties.ties)
                    delivery = by_message(conditions, said.messages, delivery)
                self._shown = shown
        self._by_turn.append((turn, delivery))
        return delivery

    def close_round(self, conditions: Conditions, said: RoundRecord) -> RoundResult:
        """Return the round with all its deliveries, and let exposures rewire the network."""
        played = RoundResult(conditions, said, joined(said.messages, self._by_turn))
        if self._platform and self._heard(conditions, said):
            said.decided = self._decided
            if conditions.meeting is not None:
                meeting = widened(conditions.meeting, conditions.run.width, -1)
                said.meeting = meeting[None].astype(np.int32)
            for kind, occasion in self._occasions(conditions, self._ties):
                occasion = replace(occasion, network=self._ties)
                self._ties = self._ask(kind, "rewire", occasion, played) or self._ties
        return played

    @staticmethod
    def _heard(conditions: Conditions, said: RoundRecord) -> bool:
        return said.messages.evidence is not None and not conditions.final

    def _show(self, conditions: Conditions, said: RoundRecord) -> Network:
        """Return who hears whom in the present turn, once every exposure has had its say."""
        shown = self._ties
        if conditions.meeting is not None:
            shown = within_meetings(conditions.meeting, conditions.agenda.hosts)
        for kind, occasion in self._occasions(conditions, shown):
            kind.recall(said)
            shown = self._ask(kind, "show", replace(occasion, network=shown)) or shown
        return shown

    def _occasions(
        self, conditions: Conditions, network: Network
    ) -> Iterator[tuple[Exposure, Occasion]]:
        for name, table in conditions.settings.exposures.items():
            if name in self._kinds and self._platform:
                kind = self._kinds[name]
                params = kind.Params.model_validate(table) if kind.name else None
                yield kind, Occasion(params, network, conditions, self._platform, name)

    def _ask(self, kind: Exposure, step: str, occasion: Occasion, *more: Any) -> Any:
        """Return an exposure's decision in one step.

        In a stored round the stored decision of a user's exposure holds. The exposure is still
        asked, so that any state of its own keeps up with the run.
        """
        if kind.built_in():
            return getattr(kind, step)(occasion, *more)
        who = f"In round {occasion.round} of run {kind.run.id}, the exposure {occasion.name!r}"
        with guarded(who):
            answer = getattr(kind, step)(occasion, *more)
        key = f"{occasion.name} {step}"
        standing = None
        if step == "show" and self._by_turn:  # a later turn stores its decision only if it is new
            key += f" in turn {len(self._by_turn)}"
            standing = self._last_shown.get(occasion.name)
            if standing is not None:
                answer = occasion.network if answer is None else answer
                answer = None if isinstance(answer, Network) and _same(answer, standing) else answer
        if answer is not None and not self._stored:
            parts = _as_stored(answer, step, occasion.network.size, who, *more)
            self._decided |= {f"{key} {part}".rstrip(): value for part, value in parts.items()}
        decision = _from_stored(self._decided, key)
        if step == "show" and (decision := decision or standing):
            self._last_shown[occasion.name] = decision
        return decision


def _as_stored(answer: Any, step: str, agents: int, who: str, *more: Any) -> dict[str, Any]:
    """Check a decision of a user's exposure, and return the parts of it that are stored."""
    if step in ("show", "rewire"):
        if not (isinstance(answer, Network) and answer.size == agents):
            raise StudyStopped(
                f"{who}: {step} must return a network of {agents:,} agents, or None."
            )
        return {part: getattr(answer, part) for part in _NETWORK_PARTS}
    if step == "agenda":
        return _checked_agenda(answer, who, *more)
    wanted, types = ("true or false", "b") if step == "speakers" else ("a whole number", "iu")
    array = np.array(answer)
    if array.shape != (agents,) or array.dtype.kind not in types:
        raise StudyStopped(f"{who}: {step} must return {wanted} for each of {agents:,} agents.")
    if step == "meet":  # meetings are numbered from 0, whatever the exposure's own labels
        numbers = np.unique(array, return_inverse=True)[1] - (array < 0).any()
        array = np.where(array < 0, -1, numbers)
    return {"": array}


def _checked_agenda(agenda: Any, who: str, meeting: Ints) -> dict[str, Any]:
    if not isinstance(agenda, Agenda):
        raise StudyStopped(f"{who}: agenda must return a swaylab.Agenda.")
    if not (isinstance(agenda.turns, int | np.integer) and agenda.turns >= 1):
        raise StudyStopped(f"{who}: an agenda's turns must be a whole number from 1 up.")
    hosts = None if agenda.hosts is None else np.array(agenda.hosts)
    if hosts is not None and not (
        hosts.shape == (meeting.max(initial=-1) + 1,)
        and hosts.dtype.kind in "iu"
        and np.isin(hosts, np.flatnonzero(meeting < 0)).all()
    ):
        raise StudyStopped(
            f"{who}: an agenda's hosts must name one agent for each meeting, and meet must have "
            "put those agents in no meeting."
        )
    return {"hosts": hosts, "turns": int(agenda.turns), "together": bool(agenda.together)}


def _from_stored(decided: Mapping[str, Any], key: str) -> Any:
    """Return the decision that is stored under a key, or None if there is none."""
    if f"{key} starts" in decided:
        parts: list[Any] = [decided.get(f"{key} {part}") for part in _NETWORK_PARTS]
        return Network(*parts)
    if f"{key} turns" in decided:
        hosts, turns, together = (decided.get(f"{key} {part}") for part in Agenda._fields)
        return Agenda(hosts, turns or 1, bool(together))
    return decided.get(key)


def _same(a: Network, b: Network) -> bool:
    parts = _NETWORK_PARTS[:3]
    return a is b or all(np.array_equal(getattr(a, part), getattr(b, part)) for part in parts)
