"""Using the roles outside a study."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from swaylab.channel.language import Language
from swaylab.channel.prompts import Prompts
from swaylab.errors import InputError
from swaylab.models.backends import Own, check
from swaylab.models.base import Model
from swaylab.models.catalog import describe
from swaylab.models.gate import Gate, Ledger
from swaylab.study.schema import ChannelSpec, Endpoint, Limits, ModelSpec


def standalone(
    spec: ChannelSpec,
    names: Iterable[str],
    limits: Limits,
    *,
    endpoints: Mapping[str, Endpoint] | None = None,
    overrides: Mapping[str, ModelSpec] | None = None,
    own: Mapping[str, Model] | None = None,
    ledger: Ledger | None = None,
    seed: int = 0,
) -> Language:
    """The roles of `spec`, with the models in `names` checked and ready to be called."""
    own = own or {}
    cards = {
        name: describe(
            name,
            endpoints or {},
            overrides or {},
            own=name in own,
            base=Path.cwd(),
            timeout=limits.timeout,
        )
        for name in names
    }
    for name in cards.keys() - own.keys():
        check(cards[name])
    gate = Gate(cards, limits, ledger, {name: Own(name, model) for name, model in own.items()})
    if spec.generator in gate.entailing:
        raise InputError(f"{spec.generator} is an entailment model: it can read, but not speak.")
    return Language(gate, spec, Prompts({}), seed)
