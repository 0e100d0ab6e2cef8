"""A results folder, read through its tables."""

import html
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from swaylab.analysis import tables
from swaylab.analysis.findings import Findings, findings
from swaylab.errors import InputError
from swaylab.files.write import write_table
from swaylab.store.journal import Journal

Agent = int | str | None


class Results:
    """What `run` and `load` return. Tables are Polars frames; `docs/results.md` has their columns.

    Nothing is held open or cached, so a study that is still running can be watched.
    """

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).resolve()
        Journal(Path(folder)).close()

    def runs(self, *, run: int | None = None) -> pl.DataFrame:
        return self._table("runs", run)

    def agents(self, *, run: int | None = None, agent: Agent = None) -> pl.DataFrame:
        return self._table("agents", run, None, agent)

    def edges(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """The target hears the source. `agent` selects by target."""
        return self._table("edges", run, round, agent)

    def opinions(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        return self._table("opinions", run, round, agent)

    def utterances(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        return self._table("utterances", run, round, agent)

    def events(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        """Every step of every belief agent. `agent` selects by listener."""
        return self._table("events", run, round, agent)

    def calls(
        self, *, run: int | None = None, round: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        return self._table("calls", run, round, agent)

    def measures(self) -> pl.DataFrame:
        """The statistics of each run and topic, from which the findings are made."""
        return self._table("measures")

    def export(self, table: str, to: str | PathLike[str]) -> None:
        """Stream a table of any size to CSV, JSON Lines or Parquet, by the file's ending."""
        with Journal(self.folder) as journal:
            write_table(tables.stream(journal, table), Path(to))

    def findings(self) -> dict[str, Any]:
        """What `swaylab run --json` prints. For plain text, print the results themselves."""
        return self._findings().to_dict()

    def report(self) -> Path:
        """Write the page, figures, tables and methods into the folder, and give the page's path."""
        from swaylab.report.page import write_report

        with Journal(self.folder) as journal:
            return write_report(journal, findings(journal))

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
            '<iframe title="swaylab results" sandbox="allow-scripts" '
            f'style="{style}" srcdoc="{page}"></iframe>'
        )

    def _findings(self) -> Findings:
        with Journal(self.folder) as journal:
            return findings(journal)

    def _table(
        self, name: str, run: int | None = None, round_: int | None = None, agent: Agent = None
    ) -> pl.DataFrame:
        import psutil

        run = None if run is None else int(run)
        with Journal(self.folder) as journal:
            need, free = (
                tables.estimate_bytes(journal, name, run, round_, agent),
                psutil.virtual_memory().available,
            )
            if need > free / 2:
                raise InputError(
                    f"The {name} table would take about {need / 1e9:,.1f} "
                    f"GB of the {free / 1e9:,.1f} GB free. Select "
                    "a run, round or agent, or stream it to a file: "
                    f'results.export("{name}", "{name}.parquet").'
                )
            return pl.concat(tables.stream(journal, name, run, round_, agent), rechunk=True)
