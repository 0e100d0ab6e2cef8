"""Charts as SVG, PDF and PNG."""

import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import vl_convert

from swaylab.errors import InputError, StorageError
from swaylab.io.write import write_file
from swaylab.report.charts import CHARTS
from swaylab.report.charts.marks import CONFIG, MUTED, rescaled

ENDINGS = (".svg", ".pdf", ".png")
_APART = (
    "import json, sys, vl_convert as v;"
    "print(json.dumps(v.vegalite_to_svg(json.load(sys.stdin), allowed_base_urls=[])))"
)


class Undrawable(StorageError):
    """The renderer cannot start in this process's limits."""


def draw(
    name: str, frame: pl.DataFrame, mark: str = "", scale: tuple[float, float] = (0, 1)
) -> str:
    """A figure travels without its page, so one of a simulated channel says so itself."""
    spec = CHARTS[name].spec(frame)
    spec = spec if scale == (0, 1) else rescaled(spec, *scale)
    spec |= {"config": CONFIG, "background": "white"}
    if mark:
        look = {"anchor": "end", "fontSize": 10, "fontWeight": "normal", "color": MUTED}
        spec["title"] = {"text": mark, **look}
    if not _addresses_limited():
        return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    # The renderer reserves tens of gigabytes of addresses, and aborts its process if it cannot.
    done = subprocess.run(
        [sys.executable, "-c", _APART], input=json.dumps(spec).encode(), capture_output=True
    )
    if done.returncode:
        raise Undrawable(
            "No figure could be drawn under this limit on virtual memory (ulimit -v). Their data "
            "are saved; run `swaylab report` on the folder where there is no such limit."
        )
    return json.loads(done.stdout)


def _addresses_limited() -> bool:
    if sys.platform == "win32":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


def check_ending(path: Path) -> None:
    """Refuse a file name that is no figure's."""
    if path.suffix.lower() not in ENDINGS:
        raise InputError(f"{path}: end the name in .svg, .pdf or .png.")


def save(svg: str, path: Path) -> None:
    """Write a figure in the format that its name ends in."""
    ending = path.suffix.lower()
    if ending == ".png":
        write_file(path, vl_convert.svg_to_png(svg, scale=2.5))
    else:
        write_file(path, vl_convert.svg_to_pdf(svg) if ending == ".pdf" else svg)
