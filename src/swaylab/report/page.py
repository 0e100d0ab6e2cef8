"""Writing the page, which is one offline file, and the figures, tables and methods beside it.

All of these files are meant for sharing, so all are made from a `PublicView` of the findings.
"""

import base64
import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from swaylab.analysis.section import Findings
from swaylab.io.write import write_csv, write_file, write_table
from swaylab.report import figures
from swaylab.report.charts import CHARTS, in_one_column, specification, with_dark_mode
from swaylab.report.charts.marks import CATEGORIES, OPINION_COLOURS
from swaylab.report.explorer import encode, explorer, page_script
from swaylab.report.sharing import PublicView
from swaylab.runner.store.journal import Journal
from swaylab.spec.registry import ANALYSES
from swaylab.wording import printable

_ASSETS = Path(__file__).parent / "assets"
_ROWS = 60
_LONGEST = 6000  # characters of any one text
_CHART_BYTES = 2_000_000
_DATA_BYTES = 500_000


def _shown(value: Any) -> Any:
    return printable(value[:_LONGEST]) if type(value) is str else value


def _with_commands(sentence: str) -> Markup:
    return Markup(re.sub(r"`(swaylab [^`]*)`", r"<code>\1</code>", escape(_shown(sentence))))


_TEMPLATES = Environment(
    loader=FileSystemLoader(_ASSETS),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["prose"] = _with_commands


class _Drawn(NamedTuple):
    """_Drawn holds a chart as SVG text."""

    wide: str  # as it is saved
    narrow: str | None  # for a phone, if the chart has plots side by side


def _drawn(found: Findings, failures: list[str]) -> Iterator[tuple[str, _Drawn]]:
    """Yield each chart that can be drawn, by name. The reasons for others go to `failures`."""
    for name, frame in (item for section in found.sections for item in section.data.items()):
        if frame.height:
            spec = specification(name, frame, found)
            narrow = in_one_column(spec)
            with _noting(failures):
                wide = figures.draw(spec)
                yield name, _Drawn(wide, None if narrow == spec else figures.draw(narrow))


@contextmanager
def _noting(failures: list[str]) -> Iterator[None]:
    """Go on after a figure that cannot be drawn, and add each distinct reason to `failures`."""
    try:
        yield
    except figures.Undrawable as error:
        note = f"{error} Its data are saved; `swaylab report` on the folder tries again."
        failures += [note] if note not in failures else []


def _embedded(files: dict[str, bytes], room: int) -> dict[str, Markup]:
    """Return the smallest files that together fit in `room` bytes, encoded in base64."""
    ordered = sorted(files.items(), key=lambda file: len(file[1]))
    return {
        name: Markup(base64.b64encode(data).decode())
        for name, data in ordered
        if (room := room - len(data)) >= 0
    }


def _images(svgs: dict[str, str]) -> dict[str, Markup]:
    return _embedded({k: with_dark_mode(svg).encode() for k, svg in svgs.items()}, _CHART_BYTES)


def _first_chart(found: Findings) -> str | None:
    """Return the name of the chart that goes with the first section."""
    names = [name for section in found.sections for name in section.data]
    wanted = [name for lead in found.sections[:1] for name in (lead.pictured_by, *lead.data)]
    return next((name for name in wanted if name in names), None)


def _render(found: Findings, charts: dict[str, _Drawn], runs: dict[str, Any] | None) -> str:
    """Return the page's HTML. Charts go in as images, so only the page's own script can run."""
    tables = {}
    script = page_script()
    played = runs["runs"] if runs else []
    for name, frame in (item for section in found.sections for item in section.data.items()):
        file = io.BytesIO()
        write_csv([frame], file)
        tables[name] = file.getvalue()
    return _TEMPLATES.get_template("page.html").render(
        found=found,
        first_chart=_first_chart(found),
        drawn=list(charts),
        images=_images({name: each.wide for name, each in charts.items()}),
        narrow=_images({name: each.narrow for name, each in charts.items() if each.narrow}),
        tables=_embedded(tables, _DATA_BYTES),
        captions={name: chart.caption for name, chart in CHARTS.items()},
        most_rows=_ROWS,
        explored=bool(played),
        data=Markup(
            encode((runs or {"runs": []}) | {"ramp": OPINION_COLOURS, "categories": CATEGORIES})
        ),
        style=Markup((_ASSETS / "page.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _clear(folder: Path) -> None:
    """Delete an earlier report's figures and tables, which the new report may not have."""
    stale = [f"figures/{name}{ending}" for name in CHARTS for ending in (*figures.ENDINGS, ".csv")]
    stale += [
        f"tables/{name}.csv" for name in (*ANALYSES, "people", "topics", "changes", "forecast")
    ]
    for name in [*stale, "methods.txt"]:
        (folder / name).unlink(missing_ok=True)


def notebook_page(found: Findings, journal: Journal) -> str:
    """Return the page as HTML, without writing any file."""
    public = PublicView(journal)
    shared = public.findings(found)
    failures: list[str] = []
    charts = dict(_drawn(shared, failures))
    shared.notes += map(public.prose, failures)
    return _render(shared, charts, explorer(journal, public=public))


def write_report(
    folder: Path, found: Findings, journal: Journal | None = None, run: int | None = None
) -> Path:
    """Write the page, tables, figures and methods, and return the page's path.

    Args:
        folder: Where the files are written.
        found: The findings. They gain a note if a figure cannot be drawn.
        journal: The journal whose runs the page's explorer plays, if there is one.
        run: The number of a run that the explorer should hold in full.
    """
    public = PublicView(journal)
    shared = public.findings(found)
    runs = explorer(journal, run, public) if journal else None
    _clear(folder)
    for section in shared.sections:
        for each in (each for each in (section, *section.parts) if each.rows):
            write_table([each.table()], folder / "tables" / f"{each.name}.csv")
        for name, frame in section.data.items():
            write_table([frame], folder / "figures" / f"{name}.csv")
    if shared.methods:
        write_file(folder / "methods.txt", f"{printable(shared.methods)}\n")
    failures: list[str] = []
    charts = {}
    for name, chart in _drawn(shared, failures):  # saved one by one, which takes less memory
        charts[name] = chart
        for ending in figures.ENDINGS:
            with _noting(failures):
                figures.save(chart.wide, folder / "figures" / f"{name}{ending}")
    found.notes += failures
    shared.notes += map(public.prose, failures)
    write_file(folder / "report.html", _render(shared, charts, runs))
    return folder / "report.html"
