"""Choosing which runs the page's explorer holds, and in how much detail, within a size limit."""

import json
import re
import shlex
from collections.abc import Mapping
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np

from swaylab.analysis.section import grouped, plain
from swaylab.analysis.stats.estimates import average
from swaylab.analysis.units import own_scale
from swaylab.numerics.arrays import typical
from swaylab.report.detail import CUT, Detail, PageLimits
from swaylab.report.opening import condition_name, opening_lists, run_labels
from swaylab.report.sharing import PublicView, folder_name
from swaylab.report.spoken import IDS_PER_ROUND
from swaylab.report.tables.view import View
from swaylab.report.worlds import view_of_world
from swaylab.runner.store.journal import Entry, Journal
from swaylab.spec.topics.forms import Scale

BUDGET = 5_500_000  # bytes
_RUNS = 64  # at most, unless there are more conditions
_LISTED_RUNS = 200  # in place of that, where the page opens on a list of tasks or conversations
# Beyond this many runs, more are added only while the page has fewer than this many bytes.
_ALWAYS_RUNS = 24
_LIGHT_PAGE = 2_500_000
_MOST_ROUNDS = 50_000  # once so many are replayed, no condition gets a further run
_CONDITIONS = 200  # at most so many conditions get a run on the page
_LISTED_CONDITIONS = 2000  # at most so many are named in the menu
# Levels of detail, from the most to the least. A run gets the first level that fits.
_LADDER = [
    PageLimits(agents=200, steps=40_000, characters=12_000, rounds=1001),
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
    """Return the data of the page's script, or None if there is no run and no list to show.

    Args:
        journal: The results folder's journal.
        whole: The number of a run that comes first and gets all the room that it needs.
        public: The filter of private details. By default, one is made from the journal.
    """
    public = public or PublicView(journal)
    lists = opening_lists(journal, public)
    entries = [entry for entry in journal.entries() if journal.played(entry.run)]
    # A survey in which nobody talks has nothing to play.
    entries = [each for each in entries if each.settings.rounds or not each.settings.is_survey]
    conditions = grouped(entries, lambda entry: entry.condition)
    listed = [row["run"] for row in (*lists["switches"], *lists["tasks"])]
    winner = next((item["rows"][0]["run"] for item in lists["ranked"]), None)
    queues = _queues(journal, list(conditions.values()), listed, winner) if entries else []
    room = BUDGET - len(encode(lists).encode())
    runs = _fitted_runs(journal, public, queues, whole, room, _LISTED_RUNS if listed else _RUNS)
    if not (runs or lists["ranked"]):
        return None
    held = [run["run"] for run in runs]
    return {
        "runs": sorted(runs, key=lambda run: run["run"]),
        "lists": lists,
        "first": next(iter(held), None),
        "whole": whole,
        "total": len(entries),
        "conditions": [
            [condition_name(same[0], public), same[0].run]
            for same in list(conditions.values())[:_LISTED_CONDITIONS]
        ],
        "conditionCount": len(conditions),
        "outcome": journal.about.design.get("outcome"),
        "folder": shlex.quote(folder_name(str(journal.folder.resolve()))),
        "absent": next((entry.run for entry in entries if entry.run not in held), None),
        "cut": CUT,
        "idsPerRound": IDS_PER_ROUND,
    }


def _queues(
    journal: Journal, conditions: list[list[Entry]], listed: list[int], winner: int | None
) -> list[list[Entry]]:
    """Return each condition's runs, in the order in which they get a place on the page.

    The first queue is of the condition that the study's title asks about. Findings take the first
    condition as the baseline and the controls for comparison, so that is the last of the others.

    Args:
        journal: The results folder's journal.
        conditions: The runs of each condition.
        listed: The runs that the page's opening lists name, the most notable first.
        winner: In a survey, a run of the condition that ranks first, which is then asked about.
    """

    def standing(same: list[Entry]) -> tuple[bool, ...]:
        done = any(entry.status == "done" for entry in same)
        return any(entry.run == winner for entry in same), same[0].control == "none", done

    asked_about = max(reversed(conditions), key=standing)
    others = [same for same in conditions if same is not asked_about][: _CONDITIONS - 1]
    by_run = {entry.run: entry for entry in asked_about}
    most = -(-(_LISTED_RUNS if listed else _RUNS) // len(conditions))
    shown = [by_run[run] for run in listed if run in by_run]
    shown += _representative(journal, asked_about, most)
    pairs = list(dict.fromkeys((entry.seed, entry.task) for entry in shown))[:most]
    order = {pair: turn for turn, pair in enumerate(pairs)}
    return [_paired(journal, same, order) for same in (asked_about, *others)]


def _fitted_runs(
    journal: Journal,
    public: PublicView,
    queues: list[list[Entry]],
    whole: int | None,
    room: int,
    most: int,
) -> list[dict[str, Any]]:
    """Return the data of as many runs as fit. Each condition has one run before any has two.

    Args:
        journal: The results folder's journal.
        public: The filter of private details.
        queues: Each condition's runs.
        whole: The number of a run that comes first and gets all the room that it needs.
        room: How many bytes the runs may take together.
        most: The largest number of runs, unless there are more conditions.
    """
    wanted = [q[turn] for turn in range(most) for q in queues if q[turn:] and q[turn].run != whole]
    fit = partial(_fit_run, journal, public, own_scale(journal))
    runs = []
    for entry in [] if whole is None else journal.entries(whole):
        if journal.played(entry.run) and (fitted := fit(entry, _IN_FULL, room)):
            runs.append(fitted[0])
            room -= fitted[1]
    ladder = _LADDER
    for turn, entry in enumerate(wanted[: max(most, len(queues))]):
        conditions_left = len(queues) - turn
        optional = conditions_left <= 0
        heavy = turn >= _ALWAYS_RUNS and BUDGET - room > _LIGHT_PAGE
        if optional and (heavy or sum(run["played"] for run in runs) > _MOST_ROUNDS):
            break
        fitted = fit(entry, ladder[:1] if optional else ladder, room // max(conditions_left, 1))
        if fitted:
            runs.append(fitted[0])
            room -= fitted[1]
            ladder = fitted[2]
        elif optional:
            break
    return runs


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
    journal: Journal,
    public: PublicView,
    scale: Scale,
    entry: Entry,
    ladder: list[PageLimits],
    room: int,
) -> tuple[dict[str, Any], int, list[PageLimits]] | None:
    """Return a run in the most detail that fits, its bytes, and the levels from that one down."""
    view = View(journal, journal.load(entry), None, None)
    world = view_of_world(view)
    about = run_labels(entry, public) | {
        "finished": entry.status == "done",
        "topicless": entry.settings.topicless,
    }
    for rung, limits in enumerate(ladder):
        detail = Detail(view, world, limits, public)
        if detail.least <= room:
            data = detail.data(room, scale) | about
            size = len(encode(data).encode())
            if size <= room:
                return data, size, ladder[rung:]
    return None
