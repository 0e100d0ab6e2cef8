"""Auditing a study's channel: every generator writes messages, and every appraiser reads them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from swaylab.errors import InputError
from swaylab.llm.base import Model
from swaylab.llm.gate import Caller
from swaylab.llm.speech.correction import Profile, Sample, Speaker
from swaylab.llm.speech.drafts import Manner, sample_stances
from swaylab.runner.preflight import of_survey
from swaylab.runner.store.database import FILE, AuditTerms, MadeBy
from swaylab.runner.store.journal import Journal
from swaylab.sim.channels.base import channel_of
from swaylab.sim.channels.profile import Profiled, simulated_audit
from swaylab.sim.channels.resources import ChannelFiles, ChannelResources
from swaylab.sim.channels.stance import speakers_of
from swaylab.sim.population.builder import Builder
from swaylab.spec.model_schema import FULL_SAMPLE, ModelSettings
from swaylab.spec.schema import Settings
from swaylab.spec.study_spec import StudySpec
from swaylab.spec.topics import Dimension, Topic
from swaylab.workflows.job import GENERATOR_KEY, Job, folder_defaults, recorded


def audit(
    study: StudySpec,
    folder: Path,
    generators: Sequence[str],
    appraisers: Sequence[str],
    models: Mapping[str, Model],
) -> None:
    """Sample messages at every stance, and store what each appraiser reads in the messages.

    Args:
        study: The study whose topics, personas and channel are audited.
        folder: The folder for the results.
        generators: The models that write. If empty, all the generators that the study uses.
        appraisers: The models that read. If empty, all the appraisers that the study uses.
        models: The user's own model objects, by name.
    """
    kept = _kept_generator(folder)
    study = study.keeping(kept)
    every = study.settings
    saved = ChannelFiles.beside(study.origin)
    builder = Builder(study.origin)
    settings = every[0]
    phase = builder.run(study.run_specs[0]).phases[0]
    topics = list(dict.fromkeys(row for each in every for row in each.held if row.spoken))
    speakers = [s for each in every for s in speakers_of(phase._replace(settings=each)) if s]
    personas = list(dict.fromkeys(speaker.persona for speaker in speakers)) or [""]
    generators = generators or [s.generator for s in speakers] or [settings.channel.generator]
    appraisers = appraisers or [each.channel.appraiser for each in every]
    channel = channel_of(settings.channel)
    spec = settings.channel
    if not (channel.uses_stances() or channel.passes_numbers_unchanged()):
        raise InputError(
            f"The channel {spec.kind} does not turn opinions into words, so it cannot be audited."
        )
    simulated = not (channel.uses_models() or channel.passes_numbers_unchanged())
    reader = Profiled.appraiser(spec, saved) if simulated else spec.appraiser
    tau = None if channel.passes_numbers_unchanged() else saved.tau(spec, reader)

    def measure(gate: Caller, counting: bool = False) -> list[Profile]:
        if simulated:
            return [_simulated_profile(saved, each) for each in every]
        resources = ChannelResources(saved, gate, lambda _: "", counting=counting)
        resources.former_reader = bool(job.earlier and job.earlier.former_reader)
        manners = dict.fromkeys(topics, Manner(resources.drafting(settings, tau)))
        first_runs = {id(t.settings): t for t in study.run_specs[::-1] if t.control == "none"}
        for run_spec in (each for each in first_runs.values() if each.settings.conversation):
            run = resources.argued(builder.run(run_spec))
            manners |= {t: resources.manner(run, t) for t in run.topics if t in manners}
        return [
            _measured_profile(
                resources, settings, appraiser, manners, [Speaker(generator, p) for p in personas]
            )
            for generator in dict.fromkeys(generators)
            for appraiser in dict.fromkeys(appraisers)
        ]

    with Job(folder, settings, study.origin.base, models) as job:
        if job.earlier and job.earlier.about.made_by is not MadeBy.AUDIT:
            raise job.occupied()
        measure(job.counter.under(settings, topics[0]), counting=True)
        journal = job.start(of_survey(phase))
        design = study.design.model_dump()
        journal.describe(MadeBy.AUDIT, study.origin, design=design, defaults=recorded(kept))
        with job.calling() as (gate, _):
            profiles = measure(gate)
        journal.profiles = []
        for profile in profiles:
            journal.keep_profile(profile)
        journal.audit = AuditTerms(
            topics=[topic.model_dump() for topic in topics],
            tau={spec.appraiser: tau} if tau else {},
            simulated=simulated,
        )


def _kept_generator(folder: Path) -> dict[str, str]:
    """Return the default generator of an audit that has begun, if it is not today's default."""
    if not (folder / FILE).exists():
        return {}
    with Journal(folder) as journal:
        defaults = {} if journal.is_blank() else folder_defaults(journal)
    return {key: value for key, value in defaults.items() if key == GENERATOR_KEY}


def _measured_profile(
    resources: ChannelResources,
    settings: ModelSettings,
    appraiser: str,
    manners: dict[Dimension, Manner],
    batch: list[Speaker],
) -> Profile:
    """Return the profile of one generator and one appraiser, with the sides in both orders.

    A second appraiser reads the same messages, because the journal answers repeated calls.
    """
    spec = settings.channel.model_copy(update={"appraiser": appraiser})
    roles = resources.roles(settings.model_copy(update={"channel": spec}))
    samples = []
    size = spec.per_stance or FULL_SAMPLE
    for topic, manner in manners.items():
        # No text is redrafted, or each appraiser would end up reading different texts.
        way = manner._replace(drafting=manner.drafting._replace(when_astray=0))
        samples += sample_stances(roles, topic, batch, way, size)
        samples += sample_stances(roles, _with_sides_swapped(topic), batch, way.swapped(), size)
    return Profile(appraiser=appraiser, samples=samples, language=spec.foreign)


def _with_sides_swapped(topic: Topic) -> Topic:
    return topic.swapped().model_copy(update={"name": f"{topic.name}, swapped"})


def _simulated_profile(saved: ChannelFiles, settings: Settings) -> Profile:
    """Return the profile that an audit of a simulated channel finds."""
    name = f"the simulated profile {settings.channel.profile}"
    samples = []
    sources = Profiled.sources_for(settings, "none", saved)
    for topic, source in zip(settings.held, sources, strict=True):
        stances, raw = simulated_audit(source, topic, settings.channel.per_stance or FULL_SAMPLE, 0)
        fixed = {"for": topic.for_, "against": topic.against, "generator": name}
        samples += [
            Sample.model_validate(
                fixed
                | {"persona": "", "text": "", "stance": stance + 1}
                | {"raw_evidence": None if np.isnan(evidence) else evidence}
            )
            for stance, evidence in zip(stances.tolist(), raw.tolist(), strict=True)
        ]
    return Profile(appraiser=name, samples=samples)
