"""Measuring a study's channel: every generator's utterances, read by every appraiser."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from swaylab.channel import sampling
from swaylab.channel.language import Language
from swaylab.channel.profile import Profile, Sample, Speaker
from swaylab.channel.prompts import Prompts
from swaylab.dynamics import chance
from swaylab.dynamics.stances import STANCES
from swaylab.errors import InputError
from swaylab.simulation import session
from swaylab.simulation.cast import Cast
from swaylab.simulation.channels import speakers_of
from swaylab.simulation.demand import Ask
from swaylab.simulation.inputs import Inputs, inputs_of
from swaylab.simulation.progress import Progress
from swaylab.simulation.runner import record_study
from swaylab.simulation.setup import Setup
from swaylab.store.journal import Journal
from swaylab.study.schema import Settings, Topic
from swaylab.study.study import Study


def audit(study: Study, folder: Path, generators: Sequence[str], appraisers: Sequence[str]) -> None:
    """By default, the models are all those that the study's runs use."""
    every = list({id(trial.settings): trial.settings for trial in study._trials}.values())
    settings, inputs, cast = every[0], inputs_of(study), Cast(study, {})
    topics = list(dict.fromkeys(topic for each in every for topic in each.held))
    agents = Setup(study).phase(settings, study._trials[0].seed, "none").agents
    speakers = [speaker for each in every for speaker in speakers_of(each, agents) if speaker]
    personas = list(dict.fromkeys(persona for _, persona in speakers)) or [""]
    generators = list(
        dict.fromkeys(generators or [g for g, _ in speakers] or [settings.channel.generator])
    )
    appraisers = list(dict.fromkeys(appraisers or [each.channel.appraiser for each in every]))
    tau = inputs.tau(settings)
    simulated = settings.channel.kind == "profile"
    calls = 2 * len(topics) * STANCES * settings.channel.per_stance
    asks = [(settings, Ask("generator", model, calls, 300, 30, 80)) for model in generators]
    asks += [
        (settings, Ask("appraiser", m, calls * len(generators), 300, 4, 64)) for m in appraisers
    ]
    asks = [] if simulated else asks
    cards = session.ready(cast, asks)
    with Journal(folder, write=True) as journal:
        if (
            journal.get("study", {"origin": "audit"})["origin"] != "audit"
            and not journal.is_blank()
        ):
            raise InputError(f"{folder} holds other results. Choose another folder with --out.")
        record_study(journal, study, "audit")
        session.stamp(journal)
        with session.calling(journal, cast, cards, asks, settings.limits) as gate:
            profiles = [_simulated(inputs, each) for each in every] if simulated else []
            with Progress(gate, sum(ask.calls for _, ask in asks), 0).shown():
                for generator in () if simulated else generators:
                    batch = [(generator, persona) for persona in personas]
                    for appraiser in appraisers:
                        spec = settings.channel.model_copy(update={"appraiser": appraiser})
                        profiles.append(
                            _measure(
                                Language(gate, spec, Prompts(settings.prompts), 0), topics, batch
                            )
                        )
        journal.set("profiles", [])
        for profile in profiles:
            journal.keep_profile(profile)
        calibrated = {settings.channel.appraiser: tau} if tau else {}
        journal.set(
            "audit",
            {"topics": [t.model_dump() for t in topics], "tau": calibrated, "simulated": simulated},
        )


def _measure(language: Language, topics: list[Topic], batch: list[Speaker]) -> Profile:
    """A second appraiser gets the same utterances, because the journal answers repeated calls."""
    sides = [side for topic in topics for side in (topic, _other_way(topic))]
    samples = [sample for side in sides for sample in sampling.sample(language, side, batch)]
    return Profile(appraiser=language.spec.appraiser, samples=samples)


def _other_way(topic: Topic) -> Topic:
    return topic.swapped().model_copy(update={"name": f"{topic.name}, swapped"})


def _simulated(inputs: Inputs, settings: Settings) -> Profile:
    name = f"the simulated profile {settings.channel.profile}"
    stances, samples = np.repeat(np.arange(STANCES), settings.channel.per_stance), []
    for topic, source in zip(settings.held, inputs.rehearsal(settings, "none"), strict=True):
        raw, _ = source.draw(0 * stances, stances, chance.stream(0, "audit", topic.name))
        fixed = {
            "for": topic.for_,
            "against": topic.against,
            "generator": name,
            "persona": "",
            "text": "",
        }
        samples += [
            Sample.model_validate(
                fixed | {"stance": s + 1, "raw_evidence": None if np.isnan(e) else e}
            )
            for s, e in zip(stances.tolist(), raw.tolist(), strict=True)
        ]
    return Profile(appraiser=name, samples=samples)
