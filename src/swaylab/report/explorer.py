"""Choosing which runs the page's explorer holds, and in how much detail, within a size limit."""

import json
import re
import shlex
from collections.abc import Mapping
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np

from swaylab.analysis.findings.lineage import scale_points
from swaylab.analysis.section import grouped, plain, shortened
from swaylab.analysis.stats.estimates import average
from swaylab.analysis.units import own_scale
from swaylab.numerics.arrays import typical
from swaylab.report.detail import CUT, Detail, PageLimits, cut
from swaylab.report.sharing import PublicView, folder_name
from swaylab.report.tables.view import View
from swaylab.report.worlds import view_of_world
from swaylab.runner.store.journal import Entry, Journal

BUDGET = 5_500_000  # bytes
_RUNS = 64  # at most, unless there are more conditions
# Beyond this many runs, more are added only while the page has fewer than this many bytes.
_ALWAYS_RUNS = 24
_LIGHT_PAGE = 2_500_000
_MOST_ROUNDS = 50_000  # once so many are replayed, no condition gets a further run
_CONDITIONS = 200  # at most so many conditions get a run on the page
_LISTED_CONDITIONS = 2000  # at most so many are named in the menu
# Levels of detail, from the most to the least. A run gets the first level that fits.
_LADDER = [
    PageLimits(agents=200, steps=40_000, characters=2000, rounds=1001),
    PageLimits(200, 8000, 1000, 1001),
    PageLimits(200, 2000, 600, 1001),
    PageLimits(100, 600, 400, 301),
    PageLimits(40, 200, 300, 101),
    PageLimits(20, 0, 200, 31),
    PageLimits(5, 0, 80, 6),
]
_IN_FULL = [
    PageLimits(1000, 150_000, 100_000, 100_001),
    PageLimits(1000, 40_000, 4000, 10_001),
    *_LADDER,
]


def page_script() -> str:
    """Return the page's modules as one script, since a page opened from a file cannot import."""
    folder = Path(__file__).parent / "assets" / "script"
    sources = {path.stem: path.read_text("utf-8") for path in sorted(folder.rglob("*.js"))}
    needs = {name: re.findall(r'/(\w+)\.js";', source) for name, source in sources.items()}
    needs["main"] = [name for name in sources if name != "main"]
    joined = "".join(sources[name] for name in TopologicalSorter(needs).static_order())
    return '"use strict";\n' + re.sub(r"(?m)^(import [^;]*;\n|export )", "", joined)


def encode(value: Any) -> str:
    """Return a value as JSON that cannot close the script element in which it is placed."""
    return json.dumps(plain(value), separators=(",", ":"), ensure_ascii=False).replace(
        "<", "\\u003c"
    )


def explorer(
    journal: Journal, whole: int | None = None, public: PublicView | None = None
) -> dict[str, Any] | None:
    """Return the explorer's data, or None if no run can be shown.

    Conditions take turns, so that each condition has one run before any has two.

    Args:
        journal: The results folder's journal.
        whole: The number of a run that comes first and gets all the room that it needs.
        public: The filter of private details. By default, one is made from the journal.
    """
    public = public or PublicView(journal)
    entries = [entry for entry in journal.entries() if journal.played(entry.run)]
    # A survey in which nobody talks has nothing to play.
    entries = [each for each in entries if each.settings.rounds or not each.settings.is_survey]
    conditions = grouped(entries, lambda entry: entry.condition)
    every = list(conditions.values())[:_CONDITIONS]
    shown = _representative(journal, every[0], -(-_RUNS // len(conditions))) if every else []
    order = {(entry.seed, entry.task): turn for turn, entry in enumerate(shown)}
    queues = [_paired(journal, same, order) for same in every]
    wanted = [
        q[turn] for turn in range(_RUNS) for q in queues if turn < len(q) and q[turn].run != whole
    ]
    runs = []
    room = BUDGET
    for entry in [] if whole is None else journal.entries(whole):
        if journal.played(entry.run) and (
            fitted := _fit_run(journal, public, entry, _IN_FULL, room)
        ):
            runs.append(fitted[0])
            room -= fitted[1]
    ladder = _LADDER
    for turn, entry in enumerate(wanted[: max(_RUNS, len(queues))]):
        conditions_left = len(queues) - turn
        if conditions_left <= 0 and sum(run["played"] for run in runs) > _MOST_ROUNDS:
            break
        fitted = _fit_run(
            journal,
            public,
            entry,
            ladder if conditions_left > 0 else ladder[:1],
            room // max(conditions_left, 1),
        )
        if conditions_left <= 0 and (
            fitted is None or (turn >= _ALWAYS_RUNS and BUDGET - room > _LIGHT_PAGE)
        ):
            break
        if fitted:
            runs.append(fitted[0])
            room = room - fitted[1]
            ladder = fitted[2]
    if not runs:
        return None
    return {
        "runs": sorted(runs, key=lambda run: run["run"]),
        "first": runs[0]["run"],
        "whole": whole,
        "total": len(entries),
        "conditions": [
            [cut(shortened(public.label(name)), 200), same[0].run]
            for name, same in conditions.items()
        ][:_LISTED_CONDITIONS],
        "conditionCount": len(conditions),
        "folder": shlex.quote(folder_name(str(journal.folder.resolve()))),
        "absent": next((e.run for e in entries if e.run not in {r["run"] for r in runs}), None),
        "cut": CUT,
        "scale": list(own_scale(journal)),
        "points": scale_points(journal),
    }


def _paired(journal: Journal, entries: list[Entry], order: Mapping[Any, int]) -> list[Entry]:
    """Return the runs whose seeds the first condition shows, so that a reader can compare pairs."""
    paired = [entry for entry in entries if (entry.seed, entry.task) in order]
    paired.sort(key=lambda entry: order[entry.seed, entry.task])
    return paired or _representative(journal, entries, len(order))


def _representative(journal: Journal, entries: list[Entry], most: int) -> list[Entry]:
    """Return at most `most` runs, chosen to span the range of final mean opinions."""
    if len(entries) <= min(most, 3):
        return entries
    finals = (
        journal.round(entry.run, journal.played(entry.run) - 1).opinion[0] for entry in entries
    )
    return [entries[at] for at in typical(np.array(list(map(average, finals))), most)]


def _fit_run(
    journal: Journal, public: PublicView, entry: Entry, ladder: list[PageLimits], room: int
) -> tuple[dict[str, Any], int, list[PageLimits]] | None:
    """Return a run in the most detail that fits, its bytes, and the levels from that one down."""
    view = View(journal, journal.load(entry), None, None)
    world = view_of_world(view)
    for rung, limits in enumerate(ladder):
        detail = Detail(view, world, limits, public)
        if detail.least <= room:
            data = detail.data(room) | {
                "condition": cut(shortened(public.label(entry.condition)), 200)
            }
            seed = None if entry.settings.imported else entry.seed
            data |= {"seed": seed, "task": entry.task and cut(entry.task, 40)}
            size = len(encode(data).encode())
            if size <= room:
                return data, size, ladder[rung:]
    return None
