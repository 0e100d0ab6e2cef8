"""Comparing opinion models on held-out runs, in words and as JSON."""

import math
from typing import Any

import numpy as np

from swaylab.analysis.fits.fit import NOISE_FROM, Fit
from swaylab.analysis.fits.models import MODELS
from swaylab.analysis.fits.panels import Fitted, fit_all, judge, together
from swaylab.analysis.fits.solver import FEWEST_SEEDS
from swaylab.analysis.section import SPELLED_OUT, Section, plain
from swaylab.analysis.stats.estimates import ALPHA, Estimate, average, holm
from swaylab.runner.store.journal import Journal
from swaylab.wording import count, option

_TERMS = {
    "a": "the weight on those heard (a)",
    "c": "the weight on the start (c)",
    "d": "the weight on an attractor (d)",
}


class Fits:
    """Each topic apart, then the topics together, then any parts of the agents."""

    def __init__(self, journal: Journal, by: str | None = None) -> None:
        self.apart, self.notes = fit_all(journal)
        self.joint = together(self.apart)
        joined = {(each.generator, each.condition) for each in self.joint}
        self.widest = self.joint + [
            f for f in self.apart if (f.generator, f.condition) not in joined
        ]
        self.parts = [part for each in self.widest for part in each.split(by)] if by else []
        judge(self.parts)

    def described(self) -> tuple[list[Section], dict[str, Any]]:
        """Their sections, and the same as JSON. Over several fits, a parameter is keyed by fit."""
        families = {"fits": self.apart, "together": self.joint, "parts": self.parts}
        sections = {name: _sections(family) for name, family in families.items()}
        data: dict[str, Any] = {
            name: [_as_json(*pair) for pair in zip(families[name], each, strict=True)]
            for name, each in sections.items()
        }
        models = data["fits"][0]["models"]
        if len(self.apart) > 1:
            named = {
                s.name: fit["models"] for s, fit in zip(sections["fits"], data["fits"], strict=True)
            }
            models = {
                name: {
                    key: {fit: each[name].get(key) for fit, each in named.items()}
                    for key in (*_TERMS, "theta")
                }
                | {
                    "rmse": math.sqrt(
                        average(np.concatenate([f.fit.errors(model) for f in self.apart]) ** 2)
                    )
                }
                for name, model in MODELS.items()
            }
        apart = sections["fits"] if len(self.apart) <= SPELLED_OUT else [_summary(self.apart)]
        shown = apart + sections["together"] + sections["parts"]
        return shown, plain({"models": models, **data})


def _name(each: Fitted) -> str:
    topics = each.topics[0] if len(each.topics) == 1 else f"{len(each.topics)} topics pooled"
    return " · ".join(filter(None, [topics, each.condition, each.part]))


def _sections(family: list[Fitted]) -> list[Section]:
    gains = [each.fit.gain(MODELS["degroot"], MODELS["placebo"]) for each in family]
    social = [
        _visibly_better(each.fit) and gain.mean > 0 and p < 2 * ALPHA
        for each, gain, p in zip(family, gains, holm(gains), strict=True)
    ]
    return [_section(*pair) for pair in zip(family, social, strict=True)]


def _visibly_better(fit: Fit) -> bool:
    """A gain that is too small to show in the errors as they are printed is no finding."""
    degroot, placebo = (fit.rmse(MODELS[name]) for name in ("degroot", "placebo"))
    return round(degroot, 3) < round(placebo, 3)


def _section(each: Fitted, social: bool) -> Section:
    fit = each.fit
    title = f"{_name(each)} ({each.generator}), {count(each.runs, 'run')}"
    section = Section(f"{each.generator}: {_name(each)}", title)
    errors = {name: fit.rmse(model) for name, model in MODELS.items()}
    section.rows = [{"model": name, "rmse": errors[name], **fit.terms(name)} for name in MODELS]
    best = min(errors, key=lambda name: round(errors[name], 4))
    lead = f"{best} has the lowest error in final opinions: RMSE {errors[best]:.3f}, against"
    if best == "no-change":
        lead = "no model forecasts final opinions better than the RMSE of"
    weights = fit.self_weights()
    thetas = Fit.thetas(fit.attractor)
    section.sentences = [
        f"On held-out runs, {lead} {errors['no-change']:.3f} for no change.",
        _placebo(errors, social),
        _attractor(fit, thetas) if fit.attracted else _no_attractor(each),
        *(_self_weight(stated, kept) for stated, kept in weights if kept),
        _kappa(fit),
    ]
    section.warnings = _limits(fit)
    if each.still:
        section.warnings.append(
            f"{count(each.still, 'agent')} never moved, and count only as what the others heard."
        )
    flat = [{"stated": stated, **_flat("fitted", kept)} for stated, kept in weights]
    places = [each and each.mean for each in thetas]
    section.details = {
        "attractor": None
        if not fit.attracted
        else places[0]
        if len(places) == 1
        else dict(zip(each.topics, places, strict=True)),
        "self_weights": flat,
        "beats_placebo": social,
        "kappa": fit.kappa and fit.kappa.mean,
        "kappa_low": fit.kappa and fit.kappa.low,
        "kappa_high": fit.kappa and fit.kappa.high,
        "kappa_classes": [{"share": s, "kappa": k} for s, k in fit.stubbornness.classes],
        "kappa_rmse": fit.rmse(fit.believers),
    }
    return section


def _flat(name: str, found: Estimate | None) -> dict[str, float | None]:
    return dict(zip((name, "low", "high"), found[:3] if found else [None] * 3, strict=True))


def _placebo(errors: dict[str, float], social: bool) -> str:
    verdict = "explains more than" if social else "explains no more than"
    if not social and round(errors["degroot"], 3) < round(errors["placebo"], 3):
        verdict = "does not reliably explain more than"
    return (
        f"Hearing one's own group {verdict} the placebo, in which everyone moves towards the "
        f"whole sample's mean: {errors['degroot']:.3f} against {errors['placebo']:.3f}."
    )


def _no_attractor(each: Fitted) -> str:
    lead = "There is no evidence of an attractor"
    fit = each.fit
    if fit.drifts and each.mimic:
        return f"{lead}. One improves the fit, but that shows nothing here: {each.mimic}."
    if fit.drifts and fit.classes is not None:
        return (
            f"{lead}: once agents may differ in how firm they are, adding one does not reliably "
            "lower the held-out error."
        )
    return f"{lead}: adding one does not reliably lower the held-out error."


def _attractor(fit: Fit, thetas: list[Estimate | None]) -> str:
    if len(thetas) > 1:
        where = "an attractor for each topic"
    else:
        where = (
            f"an attractor at θ = {thetas[0]}"
            if thetas[0]
            else "an attractor, whose place is not identified"
        )
    if "c" not in fit.attractor.model.uses:
        anchorless = ", if nothing holds them to their start" if len(fit.panel.opinions) > 2 else ""
        return f"Opinions are drawn to {where}{anchorless}."
    weight = fit.attractor.share(fit.attractor.axes.d)
    return (
        f"Opinions are drawn to {where}{f', with weight {weight:.3f} a round' if weight else ''}."
    )


def _self_weight(stated: float | None, kept: Estimate) -> str:
    who = "Agents" if stated is None else f"Agents told to give themselves {stated:.2f}"
    return f"{who} kept {kept} of their last opinion."


def _kappa(fit: Fit) -> str:
    rule, kappa, classes, wobble, faithful = fit.stubbornness
    if classes:
        each = " and ".join(f"{share:.0%} near κ = {value:.2g}" for share, value in classes)
        return f"One κ does not describe these agents. As two classes, they have {each}."
    if wobble:
        return (
            f"One κ does not describe these agents: some move {wobble:.1f} times as far from round "
            f"to round as others. Fit them apart with {option('by')}."
        )
    if kappa is None:
        return "κ is not identified: these runs cannot bound it."
    when = "a round" if rule.per_round else "an utterance"
    agents = f"Belief agents with γ = {rule.gamma:g} {when}"
    if fit.beliefs:
        assumed = "if the channel is faithful. All start alike, so that cannot be checked"
        channel = assumed if faithful else "allowing for a bias of the channel"
        return f"{agents} fit best at κ = {kappa:.3g}, {channel}."
    besides = " and a pull to the attractor" if fit.attracted else ""
    return (
        f"{agents}{besides} fit best at κ = {kappa:.3g}, with a held-out error of "
        f"{fit.rmse(fit.believers):.3f}."
    )


def _limits(fit: Fit) -> list[str]:
    limits = []
    terms = fit.terms("full")
    vague = [words for name, words in _TERMS.items() if terms[name] is None]
    if vague:
        limits.append(f"In the full model, these runs do not identify {', or '.join(vague)}.")
    if fit.panel.seeds < FEWEST_SEEDS:
        limits.append(f"Fewer than {FEWEST_SEEDS} seeds give no valid interval.")
    if fit.panel.scored.any() and not fit.noisy:
        limits.append(
            f"With fewer than {NOISE_FROM} rounds, noise in the scores cannot be told from "
            "movement. In the table it lowers the weight on oneself, and draws θ towards the "
            "starting mean."
        )
    return limits


def _summary(fits: list[Fitted]) -> Section:
    section = Section("apart", f"{len(fits)} fits apart: held-out RMSE")
    section.rows = [
        {"fit": f"{_name(each)}", "generator": each.generator}
        | {name: each.fit.rmse(model) for name, model in MODELS.items()}
        | {
            "theta": Fit.thetas(each.fit.attractor)[0] if each.fit.attracted else None,
            "kappa": each.fit.kappa,
        }
        for each in fits
    ]
    attracted = sum(each.fit.attracted for each in fits)
    section.sentences.append(f"After adjustment, {attracted} of them have an attractor.")
    return section


def _as_json(each: Fitted, section: Section) -> dict[str, Any]:
    return {
        "generator": each.generator,
        "topic": each.topics[0] if len(each.topics) == 1 else None,
        "condition": each.condition or None,
        "part": each.part or None,
        "runs": each.runs,
        "models": {row.pop("model"): row for row in section.table().to_dicts()},
        "sentences": section.sentences,
        "warnings": section.warnings,
        **section.details,
    }
