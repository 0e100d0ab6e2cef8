"""Which changes to a study may extend its results folder."""

from typing import Any

from swaylab.errors import InputError
from swaylab.spec import keys
from swaylab.spec.languages import phrasebook_for
from swaylab.spec.model_schema import BOOKKEEPING, TIER_FIELDS
from swaylab.spec.study_spec import StudySpec
from swaylab.wording import option

_FREE = ("limits.", "endpoints.")
_FREE_OF_A_MODEL = (*BOOKKEEPING, *(f"extra_body.{field}" for field in TIER_FIELDS))
_FREE_ENDINGS = tuple(f".{key}" for key in _FREE_OF_A_MODEL)


def check_extends(
    study: StudySpec,
    stored: dict[str, dict[str, Any]],
    files: dict[str, str],
    design: dict[str, Any],
    folder: object,
) -> None:
    """Refuse a study unless every stored run, given by identity and settings, is still in it.

    `files` and `design` are those that the folder recorded.
    """

    def refuse(key: str, how: str) -> InputError:
        return InputError(
            f"{folder} holds results of a different study: {key} {how}. Only more seeds, tasks, "
            f"sweep values or rounds extend a folder. Choose a new one with {option('out')}."
        )

    key = rewritten(study.fingerprints, files)
    if key:
        raise refuse(key, "has different contents")
    run_specs = {run_spec.identity: run_spec for run_spec in study.run_specs}
    if set(stored) - set(run_specs):
        old = dict(keys.leaves(design))
        new = dict(keys.leaves(study.design.model_dump()))
        varied = ("seeds", "sweep", "robustness", "tasks", "draw", "controls", "scenarios")
        changed = [
            k for k in old | new if k.startswith(varied) and not _grew(old.get(k), new.get(k))
        ]
        raise refuse((changed or ["the list of runs"])[0].replace("draws", "draw.runs"), "changed")
    checked = set()
    for identity, settings in stored.items():
        pair = (id(settings), id(run_specs[identity].settings))
        if pair in checked:
            continue
        checked.add(pair)
        now = run_specs[identity].settings
        old = dict(keys.leaves(settings))
        new = dict(keys.leaves(now.model_dump()))
        for table in ("groups", "interventions"):  # their order numbers agents and speakers
            old[table] = list(settings[table])
            new[table] = list(getattr(now, table))
        for key in old | new:
            was, is_ = keys.label(old.get(key)), keys.label(new.get(key))
            free = (
                key.endswith(_FREE_ENDINGS) if key.startswith("models.") else key.startswith(_FREE)
            )
            if key.startswith("phrases.") and key not in old:
                # A phrase that the language lacked may be added, since no run can go on without it.
                free = not phrasebook_for(now.channel.language).alternatives(key.partition(".")[2])
            if was != is_ and not free and not (key == "rounds" and new[key] > old[key]):
                raise refuse(key, f"was {was[:80]} and is now {is_[:80]}")


def rewritten(now: dict[str, str], before: dict[str, str]) -> str | None:
    """Return the first file whose fingerprint has changed, or None."""
    return next((key for key, digest in now.items() if before.get(key, digest) != digest), None)


def _grew(old: Any, new: Any) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        return set(map(keys.label, old)) <= set(map(keys.label, new))
    return old == new or (isinstance(old, int) and isinstance(new, int) and new > old)
