"""The calibration and profile files that a study names, each read once and checked."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from swaylab.errors import InputError
from swaylab.io.text import JSON_LIMIT, read_bytes
from swaylab.llm.speech.calibration import Calibration, parse_saved
from swaylab.llm.speech.profile import APPROXIMATE, Profile
from swaylab.spec.checks import require
from swaylab.spec.model_schema import ChannelSpec
from swaylab.spec.study_spec import Origin


class ChannelFiles:
    """Reads them by name, and keeps their contents for the journal."""

    def __init__(self, read: Callable[[str], bytes]) -> None:
        self.read = read
        self._parsed: dict[str, Any] = {}
        self.contents: dict[str, bytes] = {}

    @classmethod
    def beside(cls, origin: Origin) -> "ChannelFiles":
        """Those that lie beside a study."""

        def read(name: str) -> bytes:
            if Path(name).suffix.lower() != ".json" and not origin.path(name).exists():
                require(name, APPROXIMATE, f"{origin.source}: channel", "file or bundled profile")
            return read_bytes(origin.path(name), JSON_LIMIT)

        return cls(read)

    def _parse(self, kind: Any, name: str) -> Any:
        if not isinstance(self._parsed.get(name), kind):
            self.contents[name] = self.read(name)
            self._parsed[name] = parse_saved(kind, self.contents[name], name)
        return self._parsed[name]

    def profile(self, spec: ChannelSpec) -> Profile | None:
        """The measured profile, if the study names one."""
        if spec.profile is None or spec.profile in APPROXIMATE:
            return None
        return self._parse(Profile, spec.profile)

    def reusable(self, spec: ChannelSpec) -> Profile | None:
        """The same, to stand in for a new audit or pool."""
        profile = self.profile(spec)
        if profile and profile.appraiser != spec.appraiser:
            raise InputError(
                f"channel.profile: {spec.profile} was read by {profile.appraiser}, "
                f"not by {spec.appraiser}. Leave it out, and a new one is measured."
            )
        if profile and profile.language != spec.foreign:
            raise InputError(
                f"channel.profile: {spec.profile} is in {profile.language or 'English'}, not in "
                f"{spec.foreign or 'English'}. Leave it out, and a new one is measured."
            )
        return profile

    def tau(self, spec: ChannelSpec, appraiser: str) -> float | None:
        """The calibration's temperature, if the study names one for this appraiser."""
        if spec.calibration is None:
            return None
        calibration: Calibration = self._parse(Calibration, spec.calibration)
        return calibration.check(appraiser, spec.calibration).tau
