"""Which exposure a run has."""

from collections.abc import Collection, Mapping

from swaylab.errors import InputError, suggest
from swaylab.exposure.base import Exposure
from swaylab.exposure.feed import Feed
from swaylab.exposure.fixed import Fixed
from swaylab.exposure.own import Ranking
from swaylab.exposure.rewiring import Rewiring
from swaylab.store.records import Run
from swaylab.study.schema import RANKINGS


def exposure_of(run: Run, own: Mapping[str, Ranking]) -> Exposure:
    """An isolated agent hears no stranger either."""
    exposure: Exposure = Fixed()
    every = [phase.settings for phase in run.phases if run.control != "isolated"]
    if any(settings.feed for settings in every):
        exposure = Feed(run, exposure, own)
    if any(settings.rewiring for settings in every):
        exposure = Rewiring(run, exposure)
    return exposure


def check_exposure(run: Run, own: Collection[str]) -> None:
    every = [phase.settings for phase in run.phases]
    if (feed := run.settings.feed) and feed.ranking not in (*RANKINGS, *own):
        name = feed.ranking
        raise InputError(
            f"There is no ranking {name!r}. {suggest(name, [*RANKINGS, *own])} A ranking of your "
            f'own runs only from Python: swaylab.run(study, rankings={{"{name}": obj}}).'
        )
    edits = [name for s in every for name, act in s.interventions.items() if act.kind == "edges"]
    if edits and any(settings.rewiring for settings in every):
        raise InputError(
            f"interventions.{edits[0]}: edges cannot be set by hand while [rewiring] moves them."
        )


def own_rankings(given: Mapping[str, Ranking], named: Collection[str]) -> dict[str, Ranking]:
    """A user's rankings, by their names as a study spells them. Each must be `named` in it."""
    own = {name.strip().lower(): ranking for name, ranking in given.items()}
    for name, ranking in own.items():
        if name in RANKINGS:
            raise InputError(f"rankings: {name!r} is built in. Give yours another name.")
        if isinstance(ranking, type) or not callable(getattr(ranking, "score", None)):
            raise InputError(
                f"rankings: {name!r} must be an object with a method score(candidates)."
            )
        if name not in named:
            raise InputError(
                f'rankings: no feed uses {name!r}. Under [feed], set ranking = "{name}".'
            )
    return own
