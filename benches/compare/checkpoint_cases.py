"""What checkpoints cost a job, and how soon one works again."""

import os
import re
import shutil
import time
from dataclasses import dataclass, replace

from cases import LINES, OPEN_MPI, SORT, WORDCOUNT
from measure import FOLDER, Case, Run, Side
from stream_cases import ours

SAVED = FOLDER / "checkpoints"
EACH_SECOND = f"--checkpoint {SAVED} --checkpoint-every 1s"
LONG_TEXT = replace(WORDCOUNT, command=WORDCOUNT.command.replace("{input}", "{input} " * 3), input=LINES)
SYNCING = """sh -c '(while sleep 1; do sync; done) >/dev/null & "$@"; kill $!' sh env"""
RECORDS_IN_A_GIGABYTE = 10_000_000


@dataclass(frozen=True)
class Restart(Side):
    """Runs a job until it stops, and drops its checkpoint from the cache. Then it times the job's start."""

    def run(self) -> Run:
        shutil.rmtree(SAVED, ignore_errors=True)
        super().run()
        for path in SAVED.iterdir():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        again = self.run_again()
        shutil.rmtree(SAVED)
        return again

    def run_again(self) -> Run:
        return super().run()


@dataclass(frozen=True)
class Reading(Restart):
    """Times only the reading of those files."""

    def run_again(self) -> Run:
        start, buffer = time.perf_counter(), bytearray(1 << 20)
        for path in SAVED.iterdir():
            with path.open("rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass
        return Run(time.perf_counter() - start, "", 0)


def saving(side: Side) -> Side:
    return replace(
        side, command=re.sub(r"/(wordcount|sort|rankflow-streams)", rf"\g<0> {EACH_SECOND}", side.command)
    )


def restart(query: str, memory: str) -> Side:
    command = f"{FOLDER}/rankflow-streams {query} {RECORDS_IN_A_GIGABYTE} --checkpoint {SAVED}"
    command = f"sh -c '{command} --checkpoint-every 1h 2>/dev/null || [ $? = 75 ]'"
    return Restart(f"RANKFLOW_MEMORY={memory} {OPEN_MPI}", command)


JOBS = {
    "wordcount, 3 GB": LONG_TEXT,
    "sort, 1 GB": SORT,
    "sliding sums": ours("sliding", 150_000_000),
    "sliding sums, held back by a slow sink": ours("held-back", 40_000_000),
}
STATES = {
    "a sort's runs": restart("restart-sort", "128MiB"),
    "a keyed reduce, spilled": restart("restart-reduce", "128MiB"),
    "a keyed reduce, in memory": restart("restart-reduce", "4GiB"),
    "keyed state, spilled": restart("restart-state", "128MiB"),
    "keyed state, in memory": restart("restart-state", "4GiB"),
}
CHECKPOINT_CASES = [
    Case(
        "checkpoints' limit: a `sync` each second, against none",
        "sort, 1 GB",
        None,
        SORT,
        replace(SORT, launcher=f"{SYNCING} {SORT.launcher}"),
    ),
    *(
        Case("checkpoints each second, against none", name, 0.95, job, saving(job), rounds=5)
        for name, job in JOBS.items()
    ),
    *(
        Case(
            "checkpoints: a restart, against reading 1 GB",
            name,
            0.5,
            Reading(side.launcher, side.command),
            side,
            False,
            rounds=3,
        )
        for name, side in STATES.items()
    ),
]
