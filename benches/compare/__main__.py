"""Compares rankflow with hand-written MPI and with its peers, and writes a table and a chart."""

import argparse
import re

from cases import CASES, HAND_WRITTEN, OVER_TCP, PEERS, write_inputs
from checkpoint_cases import CHECKPOINT_CASES
from measure import FOLDER, measure
from message_cases import MESSAGE_CASES
from record_cases import RECORD_CASES
from report import chart, table
from stream_cases import STREAM_CASES
from tqdm import tqdm

parser = argparse.ArgumentParser(prog="scripts/compare", description=__doc__)
parser.add_argument("pattern", nargs="?", default="", help="run only the cases whose group or name matches")
parser.add_argument("--rounds", type=int, help="how often each side runs (default: 7 to 21, by case)")
args = parser.parse_args()

cases = [
    case
    for case in CASES + MESSAGE_CASES + RECORD_CASES + STREAM_CASES + CHECKPOINT_CASES
    if re.search(args.pattern, f"{case.group}: {case.name} {case.column}")
]
if not cases:
    parser.error(f"no case matches `{args.pattern}`")
rounds = [args.rounds or case.rounds for case in cases]

write_inputs()
results = []
with tqdm(total=sum(rounds), unit="round") as bar:
    for case, count in zip(cases, rounds, strict=True):
        bar.set_description(case.name)
        results.append(measure(case, count, bar.update))

(FOLDER / "table.md").write_text(table(results))
(FOLDER / "chart.svg").write_text(
    chart([each for each in results if each.case.group in (HAND_WRITTEN, OVER_TCP, PEERS)])
)
print(f"{table(results)}\nwrote {FOLDER}/table.md and {FOLDER}/chart.svg")
