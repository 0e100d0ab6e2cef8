"""A run's exposures, asked in turn. What a user's own decides is stored, for replays."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from swaylab.errors import InputError, StudyStopped
from swaylab.numerics.arrays import widened
from swaylab.numerics.network import Network
from swaylab.sim.conditions import Agenda, Conditions
from swaylab.sim.exposures.base import Exposure, Occasion, exposures_of
from swaylab.sim.exposures.delivery import by_utterance, delivered, within_meetings
from swaylab.sim.exposures.platform import Platform
from swaylab.sim.exposures.ranking import Ranking
from swaylab.sim.messages import Delivery, RoundResult
from swaylab.sim.records import RoundRecord, Run
from swaylab.spec.registry import EXPOSURES, guarded

_PARTS = ("starts", "speakers", "weights", "directed")


class Exposures:
    """Call `meet` and then `deliver` for each round, in order."""

    def __init__(
        self, run: Run, own: Mapping[str, type[Exposure]], rankings: Mapping[str, Ranking]
    ) -> None:
        """A user's kind is played only if it is among `own`. An isolated agent meets nobody."""
        every = [phase.settings for phase in run.phases if run.control != "isolated"]
        self._kinds = {
            name: (kind if EXPOSURES.built_in(name) else own.get(name, Exposure))(run, rankings)
            for name, kind in exposures_of(*every).items()
        }
        self._platform = Platform(run) if self._kinds else None
        self._given = self._ties = run.phases[0].network
        self._whole: tuple[Network, Delivery] | None = None
        self._decided: dict[str, Any] = {}
        self._stored = False

    def taking(self, *steps: str) -> bool:
        """Whether any may do something in one of these steps."""
        kinds = self._kinds.values()
        return any(kind.takes(step) or not kind.name for kind in kinds for step in steps)

    def meet(self, conditions: Conditions, record: RoundRecord | None) -> Conditions:
        """The round's conditions, with who speaks and who meets whom."""
        if conditions.changed and not (
            self.taking("rewire") and _same(conditions.network, self._given)
        ):
            self._given = self._ties = conditions.network
        self._stored = record is not None
        self._decided = {} if record is None else record.decided
        if conditions.final and self._meets(conditions):  # nobody listens, so nobody meets
            nobody = np.full(conditions.run.size, -1, np.int32)
            return conditions._replace(meeting=nobody, speaking=np.zeros_like(conditions.speaking))
        if conditions.final or (record is not None and record.evidence is None):
            return conditions
        for kind, occasion in self._occasions(conditions, self._ties):
            speaks = self._ask(kind, "speakers", occasion)
            if kind.built_in() and record is not None and record.meeting is not None:
                meeting = record.meeting[0, : conditions.run.size] if kind.takes("meet") else None
            else:
                meeting = self._ask(kind, "meet", occasion)
            if meeting is not None:
                if conditions.meeting is not None:
                    raise InputError(f"[{occasion.name}] holds meetings, and so does another.")
                agenda = kind.agenda(occasion, meeting) if kind.built_in() else Agenda()
                conditions = conditions._replace(meeting=meeting, agenda=agenda)
                meets = meeting >= 0
                if agenda.hosts is not None:
                    meets[agenda.hosts] = True
                speaks = meets & (True if speaks is None else speaks)
            if speaks is not None:
                speaking = conditions.speaking & widened(speaks, conditions.run.width, True)
                conditions = conditions._replace(speaking=speaking)
        return conditions

    def _meets(self, conditions: Conditions) -> bool:
        return any(kind.takes("meet") for kind, _ in self._occasions(conditions, self._ties))

    def deliver(self, conditions: Conditions, said: RoundRecord) -> Delivery:
        """Who hears which of the round's utterances."""
        ties = self._ties
        if conditions.changed or self._whole is None or self._whole[0] is not ties:
            self._whole = ties, delivered(conditions, ties)
        whole = self._whole[1]
        if said.evidence is None or conditions.final or self._platform is None:
            return whole
        said.decided = self._decided
        if self.taking("speakers", "show", "rewire") or not self._all_built_in:
            self._platform.see(said)
        shown = ties
        if conditions.meeting is not None:
            said.meeting = widened(conditions.meeting, conditions.run.width, -1)[None].astype(
                np.int32
            )
            shown = within_meetings(conditions.meeting, conditions.agenda.hosts)
        for kind, occasion in self._occasions(conditions, shown):
            kind.recall(said)
            shown = self._ask(kind, "show", replace(occasion, network=shown)) or shown
        delivery = (
            whole if shown is ties else replace(delivered(conditions, shown), standing=whole.ties)
        )
        if said.turns is not None:
            delivery = replace(
                delivery, by_utterance=by_utterance(conditions, said.turns, delivery)
            )
        for kind, occasion in self._occasions(conditions, ties):
            occasion = replace(occasion, network=self._ties)
            played = RoundResult(conditions, said, delivery)
            self._ties = self._ask(kind, "rewire", occasion, played) or self._ties
        return delivery

    @property
    def _all_built_in(self) -> bool:
        return all(kind.built_in() for kind in self._kinds.values())

    def _occasions(
        self, conditions: Conditions, network: Network
    ) -> Iterator[tuple[Exposure, Occasion]]:
        for name, table in conditions.settings.exposures.items():
            if name in self._kinds and self._platform:
                kind = self._kinds[name]
                params = kind.Params.model_validate(table) if kind.name else None
                yield kind, Occasion(params, network, conditions, self._platform, name)

    def _ask(self, kind: Exposure, step: str, occasion: Occasion, *more: RoundResult) -> Any:
        """One step's answer. A user's kind is asked even in a stored round, so that it keeps up."""
        if kind.built_in():
            return getattr(kind, step)(occasion, *more)
        who = f"In round {occasion.round} of run {kind.run.id}, the exposure {occasion.name!r}"
        key = f"{occasion.name} {step}"
        with guarded(who):
            answer = getattr(kind, step)(occasion, *more)
        if answer is not None and not self._stored:
            self._decided |= _as_arrays(answer, step, key, occasion.network.size, who)
        if f"{key} starts" in self._decided:
            return Network(*(self._decided.get(f"{key} {part}") for part in _PARTS))  # type: ignore[arg-type]
        return self._decided.get(key)


def _as_arrays(answer: Any, step: str, key: str, agents: int, who: str) -> dict[str, Any]:
    """A user's answer, checked, and as a round's record holds it."""
    if step in ("show", "rewire"):
        if not (isinstance(answer, Network) and answer.size == agents):
            raise StudyStopped(
                f"{who}: {step} must return a network of {agents:,} agents, or None."
            )
        return {f"{key} {part}": getattr(answer, part) for part in _PARTS}
    wanted, types = ("true or false", "b") if step == "speakers" else ("a whole number", "iu")
    array = np.array(answer)
    if array.shape != (agents,) or array.dtype.kind not in types:
        raise StudyStopped(f"{who}: {step} must return {wanted} for each of {agents:,} agents.")
    if step == "meet":  # numbered from 0, whatever its own labels
        array = np.where(
            array < 0, -1, np.unique(array, return_inverse=True)[1] - (array < 0).any()
        )
    return {key: array}


def _same(a: Network, b: Network) -> bool:
    return a is b or all(np.array_equal(getattr(a, part), getattr(b, part)) for part in _PARTS[:3])
