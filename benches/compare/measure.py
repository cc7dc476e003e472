"""Running the two sides of a case in turn, and timing them."""

import hashlib
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path("target/comparison")
EMPTY, OUTPUT, PEAKS = FOLDER / "empty", FOLDER / "output", FOLDER / "peaks"


@dataclass(frozen=True)
class Run:
    seconds: float
    answer: str
    peak_mib: float


@dataclass(frozen=True)
class Side:
    """A shell command that prints a line of JSON or, given an `input`, turns it into OUTPUT."""

    launcher: str
    command: str
    input: Path | None = None
    work: int = 1

    def run(self) -> Run:
        if self.input is None:
            _, printed, peak = self._start(self.command)
            line = json.loads(printed)
            return Run(line["seconds"] / self.work, line["checksum"], peak)
        # So that neither side waits for the disk.
        subprocess.run(["cat", self.input], check=True, stdout=subprocess.DEVNULL)
        start_up, _, _ = self._start(self.command.format(input=EMPTY))
        seconds, _, peak = self._start(self.command.format(input=self.input))
        with OUTPUT.open("rb") as output:
            return Run(seconds - start_up, hashlib.file_digest(output, "sha1").hexdigest(), peak)

    def _start(self, command: str) -> tuple[float, bytes, float]:
        for path in OUTPUT, PEAKS:
            path.unlink(missing_ok=True)
        whole = f"{self.launcher} /usr/bin/time --format %M --append --output {PEAKS} {command}"
        start = time.perf_counter()
        done = subprocess.run(whole, shell=True, check=True, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL)
        return time.perf_counter() - start, done.stdout, max(map(int, PEAKS.read_text().split())) / 1024


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    goal: float | None
    theirs: Side
    ours: Side
    has_same_answer: bool = True
    rounds: int = 7
    # If it has one, its group is shown as a grid of ratios.
    column: str = ""


@dataclass(frozen=True)
class Result:
    case: Case
    rounds: list[tuple[Run, Run]]

    @property
    def ratios(self) -> list[float]:
        return [theirs.seconds / ours.seconds for theirs, ours in self.rounds]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)


def measure(case: Case, rounds: int, after_round: Callable[[], object]) -> Result:
    result = Result(case, [])
    for _ in range(rounds):
        theirs, ours = case.theirs.run(), case.ours.run()
        if case.has_same_answer and theirs.answer != ours.answer:
            raise SystemExit(f"{case.name}: the answers differ: {theirs.answer} and {ours.answer}")
        result.rounds.append((theirs, ours))
        after_round()
    return result
