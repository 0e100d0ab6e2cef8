"""A results folder, read through its tables."""

import html
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from swaylab.analysis.findings.registry import findings
from swaylab.analysis.section import Findings
from swaylab.errors import InputError
from swaylab.files.write import write_table
from swaylab.models.local.processor import free_memory
from swaylab.store.journal import Journal
from swaylab.tables import stream as tables
from swaylab.workflows.compare import compare, comparison
from swaylab.workflows.seeds import needed, primary_contrasts

Agent = int | str | None


class Results:
    """What `run` and `load` return. Tables are Polars frames; `docs/results.md` has their columns.

    Nothing is held open or cached, so a study that is still running can be watched.

    Args:
        folder: A results folder.

    >>> Results(results.folder).opinions().shape
    (60, 6)
    """

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).resolve()
        Journal(Path(folder)).close()

    def runs(self, *, run: int | None = None) -> pl.DataFrame:
        """A row for each run: its condition, seed, status, and swept and drawn keys.

        Args:
            run: Only this run.

        >>> results.runs().select("run", "seed", "status").rows()
        [(0, 0, 'done')]
        """
        return self._table("runs", run)

    def agents(self, *, run: int | None = None, agent: Agent = None) -> pl.DataFrame:
        """A row for each agent and topic: its group, mind, traits and starting view.

        Args:
            run: Only this run.
            agent: Only the agent with this id.

        >>> results.agents(agent=0).select("group", "kappa").rows()
        [('advocates', 16.0)]
        """
        return self._table("agents", run, None, agent)

    def edges(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """A row for each edge and span of rounds. The target hears the source.

        Args:
            run: Only this run.
            round: Only the edges that stand in this round.
            agent: Only the edges along which this agent hears.

        >>> set(results.edges(agent=3)["target"])
        {3}
        """
        return self._table("edges", run, round, agent)

    def opinions(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """A row for each round, agent and topic. Round 0 is the start.

        Args:
            run: Only this run.
            round: Only this round.
            agent: Only the agent with this id.

        >>> results.opinions(round=0, agent=0)["opinion"].item()
        0.92
        """
        return self._table("opinions", run, round, agent)

    def utterances(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """A row for each speaker, round and topic: what was meant, said and read.

        Args:
            run: Only this run.
            round: Only this round.
            agent: Only the agent with this id.

        >>> results.utterances(round=0, agent=0).select("belief", "evidence").rows()
        [(0.92, 0.92)]
        """
        return self._table("utterances", run, round, agent)

    def events(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """A row for each utterance that counted for an agent who holds a number.

        Args:
            run: Only this run.
            round: Only this round.
            agent: Only this listener.

        >>> results.events(round=0, agent=0)["before"][0]
        0.92
        """
        return self._table("events", run, round, agent)

    def heard(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """A row for each utterance that was delivered, to any mind.

        Args:
            run: Only this run.
            round: Only this round.
            agent: Only this listener.

        >>> set(results.heard(round=0, agent=3)["listener"])
        {3}
        """
        return self._table("heard", run, round, agent)

    def calls(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """A row for each call to a model, with its prompt, reply, tokens and cost.

        Args:
            run: Only this run.
            round: Only this round.
            agent: Only the agent with this id.

        >>> results.calls().height  # the exact channel calls no model
        0
        """
        return self._table("calls", run, round, agent)

    def arguments(self, *, run: int | None = None) -> pl.DataFrame:
        """A row for each run and argument, whether the study listed it or a generator wrote it.

        Args:
            run: Only this run.

        >>> results.arguments().columns
        ['run', 'name', 'text', 'side', 'topic', 'strength']
        """
        return self._table("arguments", run)

    def knowledge(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """A row for each span of rounds in which an agent knew an argument, with its source.

        Args:
            run: Only this run.
            round: Only what was known in this round.
            agent: Only the agent with this id.

        >>> rumour = run(Study("rumour").set({"channel.kind": "exact"}), "rumour")
        >>> rumour.knowledge(run=0, round=0).filter(argument="illness")["agent"].to_list()
        [0]
        """
        return self._table("knowledge", run, round, agent)

    def measures(self) -> pl.DataFrame:
        """The statistics of each run and topic, from which the findings are made.

        >>> round(results.measures()["start_mean"].item(), 2)
        0.54
        """
        return self._table("measures")

    def contrasts(
        self,
        other: "Results | str | PathLike[str] | None" = None,
        *,
        baseline: Mapping[str, Any] | None = None,
        by: str | None = None,
    ) -> pl.DataFrame:
        """A row for each effect against a baseline. With one condition, there are none.

        Args:
            other: Compare these results, or this folder, with those here.
            baseline: For some swept keys, the value to compare with; by default the first.
            by: Split the agents by this attribute, and not by group.

        >>> keys = {"channel.kind": "exact", "seeds": 3, "sweep.belief.gamma": [0.7, 1]}
        >>> swept = run(Study("town-hall").set(keys), "swept")
        >>> swept.contrasts(baseline={"belief.gamma": 1}).select("value", "measure", "pairs").row(0)
        ('0.7', 'final_mean', 3)
        """
        with self._beside(other) as journals:
            return tables.contrasts(comparison(*journals, baseline or {}, by))

    def compare(
        self,
        other: "Results | str | PathLike[str] | None" = None,
        *,
        baseline: Mapping[str, Any] | None = None,
        by: str | None = None,
    ) -> dict[str, Any]:
        """What `swaylab compare --json` prints: the same as `contrasts`, with its sentences.

        Args:
            other: As for `contrasts`.
            baseline: As for `contrasts`.
            by: As for `contrasts`.

        >>> results.compare(by="group")["findings"]["contrasts"]["title"]
        'Did it make a difference?'
        """
        with self._beside(other) as journals:
            return compare(*journals, baseline or {}, by).to_dict()

    def seeds_needed(self, effect: float, *, power: float = 0.8) -> int:
        """With these results as a pilot, the seeds that would establish an effect.

        Args:
            effect: A difference between conditions in the final mean opinion.
            power: The wanted chance of establishing it.

        >>> keys = {"channel.kind": "exact", "seeds": 5, "sweep.belief.gamma": [0.7, 1]}
        >>> run(Study("town-hall").set(keys), "pilot").seeds_needed(0.5)
        2
        """
        with Journal(self.folder) as journal:
            return needed(primary_contrasts(journal), effect, power)

    def export(self, table: str, to: str | PathLike[str]) -> None:
        """Stream a table of any size to CSV, JSON Lines or Parquet, by the file's ending.

        Args:
            table: The name of one of the methods above, such as "events".
            to: The file to write.

        >>> results.export("opinions", "opinions.csv")
        """
        with Journal(self.folder) as journal:
            write_table(tables.stream(journal, table), Path(to))

    def findings(self) -> dict[str, Any]:
        """What `swaylab run --json` prints. For plain text, print the results themselves.

        >>> results.findings()["findings"]["outcome"]["title"]
        'Where opinions went'
        """
        return self._findings().to_dict()

    def report(self, *, run: int | None = None) -> Path:
        """Write the page, figures, tables and methods into the folder, and give the page's path.

        Args:
            run: Draw this run in full.

        >>> results.report().name
        'report.html'
        """
        from swaylab.report.page import write_report

        with Journal(self.folder) as journal:
            return write_report(self.folder, findings(journal), journal, _whole("run", run))

    def __repr__(self) -> str:
        return f"<Results in {self.folder}>"

    def __str__(self) -> str:
        from swaylab.report.terminal import as_text

        return as_text(self._findings())

    def _repr_html_(self) -> str:
        """The whole page, in a frame that keeps it apart from the notebook."""
        from swaylab.report.explorer import explorer
        from swaylab.report.page import draw_all, render

        with Journal(self.folder) as journal:
            found = findings(journal)
            page = html.escape(render(found, draw_all(found), explorer(journal)))
        style = "width:100%;height:800px;border:0"
        return (
            '<iframe title="swaylab results" sandbox="allow-scripts allow-downloads" '
            f'style="{style}" srcdoc="{page}"></iframe>'
        )

    @contextmanager
    def _beside(
        self, other: "Results | str | PathLike[str] | None"
    ) -> Iterator[tuple[Journal, Journal | None]]:
        folder = other.folder if isinstance(other, Results) else other
        with (
            Journal(self.folder) as ours,
            Journal(Path(folder)) if folder else nullcontext() as theirs,
        ):
            yield ours, theirs

    def _findings(self) -> Findings:
        with Journal(self.folder) as journal:
            return findings(journal)

    def _table(
        self, name: str, run: int | None = None, round_: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        run = _whole("run", int(run) if isinstance(run, str) and run.strip().isdecimal() else run)
        round_ = _whole("round", round_)
        with Journal(self.folder) as journal:
            need, free = (
                tables.estimate_bytes(journal, name, run, round_, agent),
                free_memory(),
            )
            if need > free / 2:
                raise InputError(
                    f"The {name} table would take about {need / 1e9:,.1f} "
                    f"GB of the {free / 1e9:,.1f} GB free. Select "
                    "a run, round or agent, or stream it to a file: "
                    f'results.export("{name}", "{name}.parquet").'
                )
            return pl.concat(tables.stream(journal, name, run, round_, agent), rechunk=True)


def _whole(name: str, value: object) -> int | None:
    if value is None:
        return None
    if not (isinstance(value, Real) and float(value).is_integer() and 0 <= float(value) < 2**63):
        raise InputError(f"{name} must be a whole number from 0 up, not {value!r}.")
    return int(value)  # type: ignore[call-overload]
