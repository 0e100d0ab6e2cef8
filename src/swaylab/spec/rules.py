"""The file format of a measured agent's rule: its parameters, its data and its held-out scores."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from swaylab.errors import InputError
from swaylab.io.text import STUDY_LIMIT, parse_json, read_text
from swaylab.spec.checks import validated
from swaylab.spec.file import BUNDLED
from swaylab.spec.values import Finite, KeyTable, Positive, Share, Words

FORMAT = 1
LAGS = 5  # the number of past meetings on which a choice depends
_BUNDLED_RULES = BUNDLED / "rules"
Lagged = Annotated[list[Finite], Field(min_length=LAGS, max_length=LAGS)]  # the latest first


class Opening(KeyTable):
    """An Opening predicts an agent's first scored opinion from the view that it was given."""

    intercept: Finite
    slope: Finite
    noise: Finite


class StayOrStep(KeyTable):
    """StayOrStep is the rule for opinions and estimates: keep the answer, or take a noisy step."""

    a: float = Field(ge=-1, le=2)  # the pull to the mean heard
    d: Share = 0  # the pull to the topic's attractor
    b: Share = 0  # the share of its last change that an agent takes back, as after an error
    sigma: Annotated[Positive, Field(le=10)]  # the noise of a step
    tau: float = Field(0, ge=0, le=10)  # the growth of that noise with |δ|
    alpha: float = Field(ge=-50, le=50)  # the log-odds of moving
    beta: float = Field(0, ge=-50, le=50)  # the growth of those log-odds with |δ|
    h: float = Field(0, ge=-50, le=50)  # the fall in the log-odds after an unchanged round
    rho: float = Field(0, ge=0, le=10)  # the spread of the log-odds among agents
    xi: float = Field(0, ge=-50, le=50)  # the fall in the log-odds at an end of the scale
    eta: Share = 0  # the chance of rounding to a multiple of five points
    points: int | None = Field(None, ge=1, le=1000)  # the steps from one end to the other
    estimates: bool = False
    # By topic: the attractor θ, and an estimate's log median and width.
    attractors: dict[str, Annotated[float, Field(ge=-1, le=2)]] = Field(default_factory=dict)
    frames: dict[str, tuple[Finite, Positive]] = Field(default_factory=dict)
    opening: Opening | None = None


class OptionWeights(KeyTable):
    """OptionWeights draw an agent to one option: a bias, and weights for each past meeting."""

    bias: Finite
    both: Lagged  # the weights of meetings in which both agents chose the option
    theirs: Lagged  # of meetings in which only the partner chose it
    own: Lagged = Field([0.0] * LAGS)  # of meetings in which only the agent chose it


class ChoiceRule(KeyTable):
    """A ChoiceRule picks an option by a softmax of the weights of what the agent remembers."""

    options: Annotated[dict[Words, OptionWeights], Field(min_length=2)]


class FittedOn(KeyTable):
    """FittedOn describes the data that a rule was fitted on."""

    source: str = ""
    credit: str | None = None
    runs: int = 0
    steps: int = 0
    rounds: int = 0  # the most updates that any agent made
    situations: list[str] = Field(default_factory=list)  # the situations that the data cover


class MeasuredRule(KeyTable):
    """A MeasuredRule is a whole rule file, which holds one of the two kinds of rule."""

    format: Literal[1]
    name: str = "a rule of the study's own"
    stay_or_step: StayOrStep | None = None
    choice: ChoiceRule | None = None
    data: FittedOn = FittedOn()
    intervals: dict[str, tuple[float, float]] = Field(default_factory=dict)  # of the parameters
    held_out: dict[str, Any] = Field(default_factory=dict)
    # For a forecast: the same rule on resampled runs of its pilot.
    refits: list[StayOrStep | ChoiceRule] = Field(default_factory=list)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.stay_or_step is None) == (self.choice is None):
            raise ValueError("give either `stay_or_step` or `choice`")
        return self

    def for_seed(self, seed: int) -> StayOrStep | ChoiceRule:
        """Return the rule that one run follows. The runs of a forecast take the refits in turn."""
        if self.refits:
            return self.refits[seed % len(self.refits)]
        return self.stay_or_step or self.choice  # type: ignore[return-value]


def read_rule(name: str, path_of: Callable[[str], Path]) -> dict[str, Any]:
    """Return the checked contents of a rule file, or of the bundled rule of that name."""
    bundled = {each.stem: each for each in sorted(_BUNDLED_RULES.glob("*.json"))}
    path = bundled.get(name) or path_of(name)
    if not path.exists():
        raise InputError(f"rule: there is no file {path}. Bundled are: {', '.join(bundled)}.")
    content = parse_json(read_text(path, STUDY_LIMIT), path)
    if not isinstance(content, dict) or "format" not in content:
        raise InputError(f"{path} is no rule: it has no `format`. `swaylab fit --save` writes one.")
    if content["format"] != FORMAT:
        raise InputError(
            f"{path} is a rule in format {content['format']!r}, and this swaylab reads {FORMAT}."
        )
    validated(MeasuredRule, content, path)
    return content | {"name": Path(name).name}
