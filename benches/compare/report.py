"""The table and the chart."""

import math
import statistics
from html import escape
from itertools import groupby

from measure import Result

WIDTH, ROW, LABELS, PIXELS_TO_DOUBLE = 760, 24, 290, 58


def table(results: list[Result]) -> str:
    in_grids = groupby((each for each in results if each.case.column), lambda result: result.case.group)
    grids = [grid(group, list(members)) for group, members in in_grids]
    return "\n".join([rows([each for each in results if not each.case.column]), *grids])


def grid(group: str, results: list[Result]) -> str:
    columns = list(dict.fromkeys(result.case.column for result in results))
    lines = [f"| {group} | {' | '.join(columns)} |", "|---|" + "--:|" * len(columns)]
    for name, members in groupby(results, lambda result: result.case.name):
        ratios = {result.case.column: f"{result.ratio:.2f}" for result in members}
        lines.append(f"| {name} | {' | '.join(ratios.get(column, '') for column in columns)} |")
    mean = statistics.geometric_mean(result.ratio for result in results)
    return "\n".join([*lines, "", f"The geometric mean is {mean:.2f}.\n"])


def rows(results: list[Result]) -> str:
    lines = [
        "| workload | ratio | range | goal | their seconds | ours | their MiB | ours |",
        "|---|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for group, members in groupby(results, lambda result: result.case.group):
        lines.append(f"| **{group}** | | | | | | | |")
        for result in members:
            sides = list(zip(*result.rounds, strict=True))
            cells = [
                result.case.name,
                f"{result.ratio:.2f}",
                f"{min(result.ratios):.2f}–{max(result.ratios):.2f}",
                str(result.case.goal or ""),
                *(f"{statistics.median(run.seconds for run in runs):.3f}" for runs in sides),
                *(f"{max(run.peak_mib for run in runs):.0f}" for runs in sides),
            ]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def chart(results: list[Result]) -> str:
    """Bars on a logarithmic scale, from the line where both sides are equally fast."""
    parts, top = [], 36
    for group, members in groupby(results, lambda result: result.case.group):
        parts.append(f'<text x="16" y="{top + 22}" font-weight="bold">{escape(group)}</text>')
        top += ROW + 8
        for result in members:
            length = min(math.log2(result.ratio) * PIXELS_TO_DOUBLE, WIDTH - LABELS - 70)
            left, right = LABELS + min(length, 0), LABELS + max(length, 0)
            colour = "#1f7a5c" if result.ratio >= 1 else "#c0712b"
            parts += [
                f'<text x="28" y="{top + 14}">{escape(result.case.name)}</text>',
                f'<rect x="{left:.1f}" y="{top + 1}" width="{right - left:.1f}" height="17" fill="{colour}"/>',
                f'<text x="{right + 6:.1f}" y="{top + 14}">{result.ratio:.2f}×</text>',
                f'<path d="M{LABELS} {top - 3}v{ROW}" stroke="#555"/>',
            ]
            top += ROW
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top + 12}"',
        ' font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="16" y="24" font-size="15">How many times as fast rankflow is, on 2 ranks (log scale)</text>',
    ]
    return "\n".join([*head, *parts, "</svg>\n"])
