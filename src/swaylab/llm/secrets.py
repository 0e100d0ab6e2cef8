"""Keys, from the environment or from a .env file."""

import io
import os
from pathlib import Path

from swaylab.io.text import STUDY_LIMIT, read_text


def secret(variable: str, base: Path) -> str | None:
    """`base` is the study's folder. The working folder's .env comes before the one there."""
    from dotenv import dotenv_values

    value = os.environ.get(variable)
    if value:
        return value
    for path in (Path(".env"), base / ".env"):
        if path.is_file() and path.stat().st_size > 4:
            # Without interpolation, a shared file cannot copy one key into another's place.
            text = io.StringIO(read_text(path, STUDY_LIMIT))
            value = dotenv_values(stream=text, interpolate=False).get(variable)
            if value:
                return value
    return None
