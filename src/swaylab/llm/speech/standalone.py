"""Using one model outside a study, with no journal."""

from collections.abc import Mapping
from pathlib import Path

from swaylab.llm.backends import Own, check
from swaylab.llm.base import Model, Role
from swaylab.llm.catalog import check_endpoints, describe
from swaylab.llm.gate import Gate
from swaylab.llm.speech.roles import Roles, check_job
from swaylab.spec.model_schema import DEFAULT_EMBEDDER, ChannelSpec, Endpoint, Limits


def standalone(
    spec: ChannelSpec,
    name: str,
    endpoints: Mapping[str, Endpoint],
    own: Model | None = None,
    seed: int = 0,
    role: Role = Role.APPRAISER,
) -> Roles:
    """The roles in `spec` that the model `name` plays. `own` is its object, if it is the user's."""
    check_endpoints(endpoints)
    card = describe(name, endpoints, {}, own=own is not None, base=Path.cwd())
    if own is None:
        check(card)
    cards = {DEFAULT_EMBEDDER: describe(DEFAULT_EMBEDDER, {}, {}), name: card}
    gate = Gate(cards, Limits(), own={} if own is None else {name: Own(name, own)})
    check_job(name, Role.GENERATOR if name == spec.generator else role, gate.job(name))
    return Roles(gate, spec, {}, seed)
