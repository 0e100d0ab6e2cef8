"""Measure how well `facts_shared` finds a hidden fact in a message. No model is called.

    python benchmarks/facts.py ../shared/data/tasks/hidden-profiles.json

`data/facts.csv` has two model-written messages for each of 80 seeded draws of HiddenBench's hidden
facts. One message retells the fact briefly, and the other discusses the same option without the
fact. The finder's threshold was chosen on the `tuning` half. The `test` half is from other tasks,
and was written afterwards. A further check needs no labels: a message that quotes everything about
a task except one fact should not be found to say that fact.
"""

import csv
import json
import sys
from collections import Counter
from pathlib import Path

from swaylab.analysis.measures.facts import FactFinder


def main(file: str) -> None:
    """Print how many messages of each kind were found to say their fact."""
    finders = {}
    found, total = Counter(), Counter()
    for task in json.loads(Path(file).read_text("utf-8")):
        hidden = task["hidden_information"]
        public = [task["description"], *task["possible_answers"], *task["shared_information"]]
        finder = finders[str(task["id"])] = FactFinder(hidden, public)
        for fact, text in enumerate(hidden):
            rest = " ".join([*public, *hidden[:fact], *hidden[fact + 1 :]])
            for kind, message in (("quotes the fact", text), ("quotes all but the fact", rest)):
                total[kind] += 1
                found[kind] += finder.says(message, fact)
    with (Path(__file__).parent / "data" / "facts.csv").open(encoding="utf-8") as rows:
        for row in csv.DictReader(rows):
            kind = "retells the fact" if row["says_it"] == "1" else "discusses the same option"
            kind += f" ({row['split']})"
            total[kind] += 1
            found[kind] += finders[row["task"]].says(row["message"], int(row["fact"]))
    for kind in total:
        print(f"A message that {kind}: found in {found[kind]} of {total[kind]}")


if __name__ == "__main__":
    main(sys.argv[1])
