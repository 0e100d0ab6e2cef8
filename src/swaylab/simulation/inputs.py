"""The calibration and profile files that a study names, each read once and checked."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from swaylab.channel.calibration import Calibration, parse_saved
from swaylab.channel.profile import APPROXIMATE, Deck, Levels, Profile, Sample, Speaker
from swaylab.errors import InputError
from swaylab.files.text import JSON_LIMIT, read_bytes
from swaylab.simulation.world import topics_of
from swaylab.study.checks import require
from swaylab.study.schema import Settings, Topic
from swaylab.study.study import Study


class Inputs:
    def __init__(self, read: Callable[[str], bytes]) -> None:
        self.read = read
        self._parsed: dict[str, Any] = {}
        self.contents: dict[str, bytes] = {}

    def _parse(self, kind: Any, name: str) -> Any:
        if not isinstance(self._parsed.get(name), kind):
            self.contents[name] = self.read(name)
            self._parsed[name] = parse_saved(kind, self.contents[name], name)
        return self._parsed[name]

    def profile(self, settings: Settings) -> Profile | None:
        """A measured profile. With real models it stands in for a new audit or pool."""
        channel = settings.channel
        wanted = channel.kind in ("profile", "pool") or channel.correction != "none"
        if channel.profile in (None, *APPROXIMATE) or channel.kind == "exact" or not wanted:
            return None
        profile: Profile = self._parse(Profile, channel.profile or "")
        if channel.kind != "profile" and profile.appraiser != channel.appraiser:
            raise InputError(
                f"channel.profile: {channel.profile} was read by {profile.appraiser}, "
                f"not by {channel.appraiser}. Leave it out, and a new one is measured."
            )
        return profile

    def tau(self, settings: Settings) -> float | None:
        channel = settings.channel
        if channel.calibration is None or channel.kind == "exact":
            return None
        profile, appraiser = self.profile(settings), channel.appraiser
        if channel.kind == "profile":
            appraiser = profile.appraiser if profile else f"the profile {channel.profile}"
        calibration: Calibration = self._parse(Calibration, channel.calibration)
        return calibration.check(appraiser, channel.calibration).tau

    def reused(self, settings: Settings, topic: Topic, batch: tuple[Speaker, ...]) -> list[Sample]:
        """Saved samples that serve for this batch. A pool's must be of the very persona."""
        profile = self.profile(settings)
        if profile is None:
            return []
        pool = settings.channel.kind == "pool"
        wanted = dict.fromkeys((model, persona if pool else None) for model, persona in batch)
        found = [profile.rows(topic, *speaker) for speaker in wanted]
        if not all(map(len, found)):
            return []
        return [profile.samples[row] for row in np.concatenate(found)]

    def rehearsal(self, settings: Settings, control: str) -> Sequence[Deck | Levels]:
        """The profile channel's sources. A topic that was not measured takes the first that was."""
        profile, topics = self.profile(settings), topics_of(settings, control)
        rows = [profile.rows(topic) if profile else () for topic in topics]
        if control == "swapped" and not all(map(len, rows)):
            raise InputError(
                "controls.swapped: this profile does not say what happens when the sides are "
                "swapped. Measure one for these topics with `swaylab audit`."
            )
        if profile is None:
            return [Levels(settings.channel.profile or "")] * len(topics)
        first = profile.samples[0]
        fallback = profile.rows(
            topics[0].model_copy(update={"for_": first.for_, "against": first.against})
        )
        return [Deck.of(profile, [own if len(own) else fallback]) for own in map(np.array, rows)]


def inputs_of(study: Study) -> Inputs:
    def read(name: str) -> bytes:
        if Path(name).suffix.lower() != ".json" and not study._path(name).exists():
            require(name, APPROXIMATE, f"{study._source}: channel", "file or bundled profile")
        return read_bytes(study._path(name), JSON_LIMIT)

    return Inputs(read)
