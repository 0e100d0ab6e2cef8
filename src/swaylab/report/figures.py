"""Drawing charts, and saving them as SVG, PDF or PNG files."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from swaylab.errors import InputError, StorageError
from swaylab.io.write import write_file
from swaylab.report.charts.marks import Spec

ENDINGS = (".svg", ".pdf", ".png")
_TRANSLUCENT = re.compile(r"<(?:path|line) [^>]* opacity=[^>]*>")
_DRAW_IN_SUBPROCESS = (
    "import json, sys, vl_convert as v;"
    "print(json.dumps(v.vegalite_to_svg(json.load(sys.stdin), allowed_base_urls=[])))"
)


class Undrawable(StorageError):
    """Undrawable is raised when the renderer cannot be loaded or fails on a figure."""


@contextmanager
def _rendering() -> Iterator[None]:
    """Turn any failure of the renderer into `Undrawable`. A Rust panic is not an `Exception`."""
    try:
        yield
    except (Undrawable, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        reason = f"{type(error).__name__}: {error}".splitlines()[0][:200]
        raise Undrawable(f"A figure could not be drawn ({reason}).") from error


@_rendering()
def draw(spec: Spec) -> str:
    """Return a chart from `charts.specification` as SVG text, or raise `Undrawable`."""
    import vl_convert

    if not _virtual_memory_is_limited():
        return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    # The renderer reserves tens of gigabytes of addresses, and aborts its process if it cannot.
    command = [sys.executable, "-c", _DRAW_IN_SUBPROCESS]
    done = subprocess.run(command, input=json.dumps(spec).encode(), capture_output=True)
    if done.returncode:
        raise Undrawable(
            "A figure could not be drawn under this limit on virtual memory (ulimit -v)."
        )
    return json.loads(done.stdout)


def _virtual_memory_is_limited() -> bool:
    if sys.platform == "win32":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


def check_ending(path: Path) -> None:
    """Refuse a file name that does not end in .svg, .pdf or .png."""
    if path.suffix.lower() not in ENDINGS:
        raise InputError(f"{path}: end the name in .svg, .pdf or .png.")


def save(svg: str, path: Path) -> None:
    """Write a figure in the format that the file's name ends in, or raise `Undrawable`."""
    ending = path.suffix.lower()
    content: str | bytes = svg
    if ending != ".svg":
        with _rendering():
            import vl_convert

            flat = _TRANSLUCENT.sub(_with_translucent_paint, svg)
            is_png = ending == ".png"
            content = (
                vl_convert.svg_to_png(flat, scale=2.5) if is_png else vl_convert.svg_to_pdf(flat)
            )
    write_file(path, content)


def _with_translucent_paint(shape: re.Match[str]) -> str:
    """Return a shape's tag, with its opacity moved to its paint if it has only one paint.

    The shape looks the same. But a renderer draws each shape that has an `opacity` on a whole
    layer of its own, which made a PNG of fifty lines ten times slower.
    """
    paints = re.findall(r' (fill|stroke)(?:="(?!none")|-opacity=)', shape[0])
    return shape[0].replace(" opacity=", f" {paints[0]}-opacity=") if len(paints) == 1 else shape[0]
