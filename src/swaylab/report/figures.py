"""Charts as SVG, PDF and PNG."""

from pathlib import Path

import polars as pl
import vl_convert

from swaylab.errors import InputError
from swaylab.files.write import write_file
from swaylab.report.charts import CHARTS
from swaylab.report.marks import CONFIG, MUTED

ENDINGS = (".svg", ".pdf", ".png")


def draw(name: str, frame: pl.DataFrame, simulated: bool = False) -> str:
    """A figure travels without its page, so one of a simulated channel says so itself."""
    spec = CHARTS[name].draw(frame) | {"config": CONFIG, "background": "white"}
    if simulated:
        look = {"anchor": "end", "fontSize": 10, "fontWeight": "normal", "color": MUTED}
        spec["title"] = {"text": "Simulated channel", **look}
    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])


def check_ending(path: Path) -> None:
    if path.suffix.lower() not in ENDINGS:
        raise InputError(f"{path}: end the name in .svg, .pdf or .png.")


def save(svg: str, path: Path) -> None:
    ending = path.suffix.lower()
    if ending == ".png":
        write_file(path, vl_convert.svg_to_png(svg, scale=2.5))
    else:
        write_file(path, vl_convert.svg_to_pdf(svg) if ending == ".pdf" else svg)
