"""What the journal holds, and its encoding: a JSON header, then little-endian arrays."""

import json
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, TypeVar

import numpy as np

from swaylab.channel.replies import Status
from swaylab.dynamics.arrays import Flags, Floats, Ints
from swaylab.networks.network import Network
from swaylab.study.schema import Settings


@dataclass(eq=False)
class Agents:
    """A population at its start. A kind is a combination of group, mind, persona and generator."""

    prior: Floats  # (topics, agents)
    kappa: Floats  # (topics, agents); infinite for a context agent
    self_weight: Floats  # NaN for a belief agent
    kind: Ints
    kinds: list[dict[str, Any]]
    ids: list[str] | None = None  # None: numbered from 0
    notes: list[str] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(self.kind)

    def having(self, key: str, value: str) -> Flags:
        return np.array([kind[key] == value for kind in self.kinds])[self.kind]

    def names(self) -> list[str]:
        return self.ids or [str(index) for index in range(self.size)]


@dataclass(eq=False)
class Round:
    """One round's opinions and speech, as (topics, speakers). Broadcasters follow the agents."""

    opinion: Floats
    evidence: Floats | None = None  # NaN where there is none; None if nobody spoke
    raw: Floats | None = None  # before calibration and correction, if they changed it
    stance: Ints | None = None  # −1 where there is none
    status: Ints | None = None  # None: OK wherever there is evidence
    self_report: Floats | None = None
    texts: list[list[str | None]] | None = None
    picks: Ints | None = None  # rows of the pool; −1 where there is none
    pool: str | None = None  # the pool's digest

    def statuses(self) -> Ints:
        if self.status is not None:
            return self.status
        if self.evidence is None:
            return np.zeros(self.opinion.shape, np.int8)
        return np.where(np.isnan(self.evidence), Status.SILENT, Status.OK).astype(np.int8)


class Phase(NamedTuple):
    """The set-up from a round on. Only a forked run has more than one."""

    start: int
    settings: Settings
    network: Network
    agents: Agents


@dataclass(eq=False)
class Run:
    id: int
    seed: int
    control: str
    phases: list[Phase]

    @property
    def settings(self) -> Settings:
        return self.phases[-1].settings


Record = TypeVar("Record", Agents, Round, Network)


def pack(record: Agents | Round | Network) -> bytes:
    header: dict[str, Any] = {}
    arrays: dict[int, str] = {}
    body: list[bytes | memoryview] = []
    for name in (each.name for each in fields(record)):
        value = getattr(record, name)
        if isinstance(value, np.ndarray) and id(value) in arrays:
            header[name] = {"same": arrays[id(value)]}
        elif isinstance(value, np.ndarray):
            arrays[id(value)] = name
            value = np.ascontiguousarray(value, value.dtype.newbyteorder("<"))
            header[name] = {"dtype": value.dtype.str, "shape": value.shape}
            body += [value.reshape(-1).view(np.uint8).data, bytes(-value.nbytes % 8)]
        elif value is not None:
            header[name] = {"value": value}
    head = json.dumps(header).encode()
    head += b" " * (-len(head) % 8)
    return b"".join([len(head).to_bytes(8, "little"), head, *body])


def unpack(kind: type[Record], data: bytes) -> Record:
    offset = 8 + int.from_bytes(data[:8], "little")
    buffer = bytearray(data)  # so that the arrays can be written to, as compiled code expects
    values: dict[str, Any] = {each.name: None for each in fields(kind)}
    for name, entry in json.loads(data[8:offset]).items():
        if "dtype" in entry:
            array = np.ndarray(entry["shape"], np.dtype(entry["dtype"][:3]), buffer, offset)
            values[name] = array
            offset += array.nbytes + -array.nbytes % 8
        else:
            values[name] = values[entry["same"]] if "same" in entry else entry["value"]
    return kind(**values)
