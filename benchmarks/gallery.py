"""Runs each command of docs/gallery.md, and saves the chart that is named below it."""

import re
import shlex
import sys
import tempfile
from pathlib import Path

import vl_convert

from swaylab.cli import main

DOCS = Path(__file__).resolve().parent.parent / "docs"
ENTRY = r"`swaylab (run .*)`\n\n!\[(\w+)\]\((.*)\)"

if __name__ == "__main__":
    for command, chart, picture in re.findall(ENTRY, (DOCS / "gallery.md").read_text("utf-8")):
        if Path(picture).stem in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                main([*shlex.split(command), "--out", folder])
                svg = Path(folder, "figures", f"{chart}.svg").read_text("utf-8")
            (DOCS / picture).write_bytes(vl_convert.svg_to_png(svg))
