"""Queries on a stream of bids: against a plain loop on one thread, and against Renoir."""

from cases import OPEN_MPI
from measure import FOLDER, Case, Side

BIDS, RENOIRS_BIDS = 40_000_000, 4_000_000
QUERIES = {
    "sum by auction, tumbling 10 s": ("tumbling", 1.0),
    "the same, sliding by 2 s": ("sliding", 1.0),
    "count by bidder, sessions": ("sessions", 0.7),
    "the hottest auction of each sliding window": ("hottest", 1.0),
    "auctions joined with their bids by window": ("join", 0.7),
    "a running maximum for each auction": ("running-maximum", 0.7),
}
MERGED = {
    "tumbling, `fold_windows`": ("tumbling-merged", None),
    "sliding, `fold_windows`, against a loop with panes": ("sliding-merged", None),
}


def ours(query: str, bids: int) -> Side:
    return Side(OPEN_MPI, f"{FOLDER}/rankflow-streams {query} {bids}")


STREAM_CASES = [
    *(
        Case(
            "streams, against a loop on one thread",
            name,
            goal,
            Side("", f"{FOLDER}/rankflow-streams {query} {BIDS} --plain"),
            ours(query, BIDS),
        )
        for name, (query, goal) in (QUERIES | MERGED).items()
    ),
    *(
        Case(
            "streams, against Renoir",
            name,
            2.0,
            Side("", f"{FOLDER}/renoir-peer {query} {RENOIRS_BIDS}"),
            ours(query, RENOIRS_BIDS),
            has_same_answer=False,
        )
        for name, (query, _) in QUERIES.items()
    ),
]
