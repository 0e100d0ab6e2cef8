"""Short commands load only the libraries that they need, and print before they draw."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import assignments

from swaylab.cli import main
from swaylab.report import figures
from swaylab.report.layout import layouts

NEVER = {"numba", "networkx", "scipy.optimize", "scipy.stats", "pandas", "onnxruntime", "xllamacpp"}
NEVER |= {"numpy.f2py.crackfortran", "unittest"}  # which SciPy would load through NumPy
DRY = ["--set", "channel.kind=exact"]
LIST_MODULES = """
import sys
from swaylab.cli import main
assert main(sys.argv[1:]) == 0
print("\\n", *sys.modules)
"""


def loaded_by(*arguments):
    command = [sys.executable, "-c", LIST_MODULES, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, encoding="utf-8", check=True)
    return set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize(
    ("command", "also_not"),
    [
        (["new", "trams", "--for", "Yes", "--against", "No"], {"httpx2"}),
        (["plan", "town-hall"], {"vl_convert", "jinja2", "httpx2"}),
        (["run", "rumour", *DRY], {"httpx2"}),
        (["run", "town-hall", *DRY, "--set", "seeds=1"], {"scipy.special"}),
    ],
)
def test_a_short_command_loads_no_heavy_library(command, also_not):
    assert loaded_by(*command) & (NEVER | also_not) == set()


def test_a_plugin_can_still_use_the_tools_of_numpy_that_are_deferred():
    Path("mine.py").write_text("from numpy.testing import assert_equal\nassert_equal(1, 1)\n")
    assert "unittest" in loaded_by("init", "--plugin", "mine.py")


def test_a_small_study_of_llm_agents_loads_no_heavy_library(serve):
    keys = {"endpoints.lab.url": serve().url, "rounds": 1, "seeds": 1}
    keys |= dict.fromkeys(("channel.generator", "channel.judge"), "lab/parrot")
    loaded = loaded_by("run", "context-consensus", "--small", *assignments(keys))
    assert loaded & NEVER == set()


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_findings_are_printed_before_any_figure_is_drawn(flags, capsys, monkeypatch):
    printed = []

    def draw(*_):
        printed.append(capsys.readouterr().out)
        raise figures.Undrawable("No ink.")

    monkeypatch.setattr(figures, "draw", draw)
    assert main(["run", "town-hall", *DRY, "--out", "out", *flags]) == 0
    after = capsys.readouterr()
    assert "began at" in printed[0]
    assert "No ink." in (after.err if flags else after.out)
    if flags:
        assert Path(json.loads(printed[0])["page"]).is_file()


@pytest.mark.parametrize(
    ("paint", "moved"),
    [
        ('stroke="red"', "stroke-opacity"),
        ('fill="red" stroke="none"', "fill-opacity"),
        ('fill="red" stroke="blue"', "opacity"),
        ('stroke="red" stroke-opacity="0.2"', "opacity"),
    ],
)
def test_opacity_moves_to_the_paint_only_where_the_shape_looks_the_same(paint, moved):
    shape = re.fullmatch(figures._TRANSLUCENT, f'<path d="M0,0" {paint} opacity="0.5"/>')
    assert figures._with_translucent_paint(shape) == f'<path d="M0,0" {paint} {moved}="0.5"/>'


def test_a_layout_keeps_tied_agents_near_and_all_agents_apart():
    ring = [(at, (at + 1) % 12, 0, 0) for at in range(12)]
    star = [(12, leaf, 0, 0) for leaf in range(13, 19)]
    [(_, places)] = layouts(22, ring + star, 0)
    gaps = np.linalg.norm(np.array(places)[:, None] - places, axis=2)
    assert gaps[np.triu_indices(22, 1)].min() > 0.02
    assert max(gaps[a, b] for a, b, *_ in ring + star) < np.median(gaps) / 2
