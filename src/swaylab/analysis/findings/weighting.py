"""Whether stating the weights in the prompt matters."""

import math

from swaylab.analysis.findings.base import Observed
from swaylab.analysis.section import Section, grouped
from swaylab.analysis.stats.cells import Cell, column, each_run, per_run, twin
from swaylab.analysis.stats.estimates import estimate, p_text


def applies(observed: Observed) -> bool:
    return bool(observed.judged)


def find(observed: Observed) -> Section:
    groups = observed.judged
    section = Section("weighting", "Weighted against weightless prompts")
    runs = [run for _, run in each_run(groups) if run.entry.control == "none"]
    arms = grouped(
        runs, lambda run: "weighted" if run.entry.settings.context.weighted else "weightless"
    )
    if len(arms) < 2:
        return section
    a, b = (estimate(column(arms[arm], "final_sd")) for arm in ("weighted", "weightless"))
    partner = {twin(run, "context.weighted"): run["final_sd"] for run in arms["weightless"]}
    paired = estimate(
        r["final_sd"] - partner.get(twin(r, "context.weighted"), math.nan) for r in arms["weighted"]
    )
    test, p = "paired t test", paired.p
    if paired.runs < min(a.runs, b.runs):
        from scipy.stats import ttest_ind

        samples = [column(members, "final_sd") for members in arms.values()]
        test, p = (
            "Welch's t test",
            float(ttest_ind(*samples, equal_var=False, nan_policy="omit").pvalue),
        )
    section.sentences.append(
        f"The final standard deviation is {a.mean:.3f} ± {a.error:.3f} with the weights stated and "
        f"{b.mean:.3f} ± {b.error:.3f} without (SEM); {test}, {p_text(p)}."
    )
    for arm, value in (("weighted", a), ("weightless", b)):
        section.rows.append({"prompt": arm, "runs": value.runs, "final_sd": value, "p": p})
    section.data["weighting"] = per_run([Cell(*arm) for arm in arms.items()], "final_sd")
    return section
