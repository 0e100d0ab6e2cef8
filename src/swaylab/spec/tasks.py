"""The tasks of a study: a sample of the questions in a file, each the topic of its own runs."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from swaylab.errors import InputError
from swaylab.io.tasks.read import FurtherColumns, Task, read_questions
from swaylab.numerics import rng
from swaylab.spec.schema import Tasks
from swaylab.spec.templates import OF_THE_TASK, names_in

TASK = "task"  # the name of every task's topic, and the key that says which task a run has


def read_tasks(
    path: Path, spec: Tasks, study: Mapping[str, Any] = {}
) -> tuple[list[Task], list[str]]:
    """Return the study's sample of the tasks in a file, and notes on what was left out.

    A larger sample holds every smaller sample, so that a results folder can be extended.

    Args:
        path: The file of tasks.
        spec: The study's [tasks] table.
        study: All the study's keys, whose prompts may name columns as {task.COLUMN}.
    """
    columns = spec.columns.model_dump(exclude_none=True)
    further = FurtherColumns(spec.shared, spec.deal, _quoted_columns(study))
    tasks, notes = read_questions(path, columns, spec.truth_as, spec.encoding, further)
    if spec.count is not None:
        if spec.count > len(tasks):
            raise InputError(
                f"tasks.count is {spec.count:,}, but {path} has {len(tasks):,} usable."
            )
        drawn = rng.permutation(rng.stream(0, "tasks"), len(tasks))[: spec.count]
        tasks = [tasks[index] for index in sorted(drawn.tolist())]
    return tasks, notes


def topic_of(task: Task) -> dict[str, Any]:
    """Return the keys of the topic that a task makes."""
    form = {"options": task.options} if task.options else {"estimate": True}
    return {"name": TASK, "question": task.question, "truth": task.truth, **form}


def add_briefing(data: dict[str, Any], task: Task, source: object) -> None:
    """Add a task's facts to one run's keys, and give a group with no count an agent for each fact.

    Only the columns that this run's own prompts name are kept with the run.

    Args:
        data: The run's table of keys, which is changed in place.
        task: The run's task.
        source: What error messages call the study.
    """
    columns = {name: task.quoted[name] for name in _quoted_columns(data) if name in task.quoted}
    if task.shared or task.hidden or columns:
        team = _size_team(data, len(task.hidden), source) if task.hidden else None
        facts = {"shared": task.shared, "hidden": task.hidden}
        data["briefing"] = facts | {"columns": columns, "team": team}


def _size_team(data: dict[str, Any], facts: int, source: object) -> str | None:
    """Give the group with no count one agent for each fact, and return that group's name."""
    groups, network, meetings = (data.get(key) for key in ("groups", "network", "meetings"))
    counted_by_file = data.get("agents") or (isinstance(network, dict) and network.get("file"))
    if counted_by_file or not isinstance(groups, dict):
        return None
    tables = {name: group for name, group in groups.items() if isinstance(group, dict)}
    uncounted = [name for name, group in tables.items() if group.get("count") is None]
    if not uncounted:
        return None
    if uncounted[1:]:
        raise InputError(
            f"{source}: groups.{uncounted[1]}.count: is required. Only one group can get an agent "
            f"for each dealt fact, and {uncounted[0]} has no count either."
        )
    tables[uncounted[0]]["count"] = facts
    counts = [group["count"] for group in tables.values()]
    size = meetings.get("size") if isinstance(meetings, dict) else None
    if isinstance(meetings, dict) and all(isinstance(each, int) for each in (size, *counts)):
        # Teams differ in size from task to task, and a team smaller than a meeting meets whole.
        meetings["size"] = min(meetings["size"], max(sum(counts), 2))
    return uncounted[0]


def _quoted_columns(study: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the columns that a table of keys names anywhere as {task.COLUMN}."""
    names = names_in(*_texts_in({key: study[key] for key in study if key != "topics"}))
    return tuple(name.removeprefix(OF_THE_TASK) for name in names if name.startswith(OF_THE_TASK))


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)
