"""One study with most features, whose prompts and numbers change only on purpose.

To regenerate it, delete fixtures/golden.json, run this test, and say why in the changelog.
"""

import json
from pathlib import Path

import pytest
from conftest import OWN, argument

GOLDEN = Path(__file__).parent / "fixtures" / "golden.json"
STUDY = OWN | {
    "rounds": 3,
    "network": {"kind": "watts-strogatz"},
    "groups": {
        "believing": {"count": 3, "persona": "a commuter", "jitter": 0.05},
        "bounded": {"count": 2, "mind": "bounded", "bound": 0.4},
        "biased": {"count": 2, "mind": "biased"},
        "arguing": {"count": 2, "mind": "arguments"},
        "talking": {"count": 1, "mind": "context", "opinion": 0.7, "self_weight": 0.6},
    },
    "arguments": [argument("air", known_by=None), argument("cost", "against", known_by=None)],
    "feed": {"size": 3},
    "interventions": {
        "advert": {"kind": "broadcast", "opinion": 0.9, "share": 0.5, "from_round": 1},
        "hold": {"kind": "commit", "group": "believing", "count": 1, "to_round": 1},
        "check": {"kind": "debunk", "argument": "cost", "from_round": 2},
        "doubt": {"kind": "discredit", "sources": "biased", "weight": 0.5},
    },
}


def test_the_golden_run(run):
    results = run(STUDY)
    found = {
        "opinions": results.opinions()["opinion"].round(9).to_list(),
        "texts": results.utterances()["text"].to_list(),
        "prompts": sorted(results.calls(round=2, agent=0)["prompt"]),
    }
    if not GOLDEN.exists():
        GOLDEN.write_text(json.dumps(found, indent=1, ensure_ascii=False) + "\n", "utf-8")
        pytest.fail("The golden run was regenerated. Say why in the changelog.")
    assert found == json.loads(GOLDEN.read_text("utf-8"))
