"""The page, one offline file, and beside it the figures, tables and methods for a paper."""

import base64
import hashlib
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from swaylab.analysis.section import Findings
from swaylab.files.text import printable
from swaylab.files.write import write_file, write_table
from swaylab.report import figures
from swaylab.report.charts import CHARTS
from swaylab.report.explorer import encode, explorer
from swaylab.report.marks import OPINION_COLOURS
from swaylab.store.journal import Journal

_ASSETS = Path(__file__).parent / "assets"
_ROWS = 60
_LONGEST = 6000  # characters of any one text
_CHART_BYTES = 3_000_000


def _shown(value: Any) -> Any:
    return printable(value[:_LONGEST]) if type(value) is str else value


_TEMPLATES = Environment(
    loader=FileSystemLoader(_ASSETS),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
)


def draw_all(found: Findings) -> dict[str, str]:
    return {
        name: figures.draw(name, frame, found.simulated)
        for s in found.sections
        for name, frame in s.data.items()
    }


def render(found: Findings, charts: dict[str, str], runs: list[dict[str, Any]]) -> str:
    """Charts go in as images, in which nothing can run; the only script is the explorer's."""
    images, room = {}, _CHART_BYTES
    for name, svg in sorted(charts.items(), key=lambda chart: len(chart[1])):
        if (room := room - len(svg.encode())) >= 0:
            images[name] = Markup(base64.b64encode(svg.encode()).decode())
    script = (_ASSETS / "explorer.js").read_text("utf-8")
    return _TEMPLATES.get_template("page.html").render(
        found=found,
        images=images,
        captions={name: chart.caption for name, chart in CHARTS.items()},
        most_rows=_ROWS,
        data=Markup(encode({"runs": runs, "colours": OPINION_COLOURS})) if runs else None,
        style=Markup((_ASSETS / "page.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def write_report(folder: Path, found: Findings, journal: Journal | None = None) -> Path:
    """With a journal, the page also explores its runs."""
    charts = draw_all(found)
    write_file(folder / "report.html", render(found, charts, explorer(journal) if journal else []))
    for name, svg in charts.items():
        for ending in figures.ENDINGS:
            figures.save(svg, folder / "figures" / f"{name}{ending}")
    for section in found.sections:
        if section.rows:
            write_table([section.table()], folder / "tables" / f"{section.name}.csv")
        for name, frame in section.data.items():
            write_table([frame], folder / "figures" / f"{name}.csv")
    if found.methods:
        write_file(folder / "methods.txt", f"{printable(found.methods)}\n")
    return folder / "report.html"
