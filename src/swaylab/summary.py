"""What a command prints, as Python gets it."""

from os import PathLike
from pathlib import Path
from typing import Any

from swaylab.analysis.section import Findings


class Summary(dict[str, Any]):
    """A dictionary of what `--json` prints. Print it for the text that the command shows.

    Its numbers keep their keys from release to release; its sentences may be reworded.

    Args:
        found: The sections that it sums up.
        data: What it holds, if that is more than those.
        every_table: Whether its text has all tables, or only those that add to the sentences.

    >>> print(Study("town-hall").set({"channel.kind": "exact"}).plan())
    Plan: ...
    """

    def __init__(
        self, found: Findings, data: dict[str, Any] | None = None, every_table: bool = True
    ) -> None:
        super().__init__(data or found.to_dict())
        self.found = found
        self._every_table = every_table

    def report(self, folder: str | PathLike[str]) -> Path:
        """Write it as a page, with its figures and tables, and give the page's path.

        Args:
            folder: Where to.

        >>> results.compare(by="group").report("comparison").name
        'report.html'
        """
        from swaylab.report.page import write_report

        return write_report(Path(folder), self.found)

    def in_full(self) -> str:
        """The text of all its sections, as `report --all` prints it.

        >>> "Against theory" in results.findings().in_full()
        True
        """
        from swaylab.report.terminal import as_text

        return as_text(self.found, self._every_table)

    def __str__(self) -> str:
        from swaylab.report.terminal import in_brief

        return in_brief(self.found) if self.found.folder else self.in_full()
