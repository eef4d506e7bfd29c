"""Writes what was measured as a Markdown table, JSON and a plot."""

import dataclasses
import json
import pathlib
from typing import Any

from bench.rows import Row

Parts = dict[str, list[Row]]

COLOURS = {"met": "#2e7d5b", "missed": "#d9822b", "differs": "#b3261e", "fails": "#b3261e"}
MOST_BARS = 24  # Of a longer part, the plot shows the worst ratios.


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def line(row: Row) -> str:
    """For the terminal."""
    times = f"{figure(row.ours):>9} against {figure(row.theirs):>9} {row.unit:3}"
    goal = f"{row.ratio:6.2f}x, goal {row.goal:g}: {row.verdict}"
    return f"{row.name:36} {times} {goal:26} {row.peer}"


def table(parts: Parts) -> str:
    lines = []
    for title, rows in parts.items():
        lines += [f"## {title}", "", "| | Millstream | Peer's best | Peer | Ratio | Goal | |"]
        lines += ["| --- | ---: | ---: | --- | ---: | ---: | --- |"]
        for row in rows:
            verdict = row.verdict if row.verdict == "met" else f"**{row.verdict}**"
            cells = [row.name, f"{figure(row.ours)} {row.unit}", f"{figure(row.theirs)} {row.unit}"]
            cells += [row.peer, f"{row.ratio:.2f}", f"{row.goal:g}", verdict]
            lines.append("| " + " | ".join(cells) + " |")
        lines.append("")
    return "\n".join(lines)


def plot(parts: Parts, path: pathlib.Path) -> None:
    from matplotlib.figure import Figure  # Here, so that a run starts at once.

    shown = {
        title: rows if len(rows) <= MOST_BARS else sorted(rows, key=lambda r: r.ratio)[:MOST_BARS]
        for title, rows in parts.items()
    }
    heights = [len(rows) + 2 for rows in shown.values()]
    page = Figure(figsize=(9, 0.8 + 0.24 * sum(heights)), layout="constrained")
    panels = page.subplots(len(shown), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for panel, (title, rows) in zip(panels, shown.items(), strict=True):
        places = range(len(rows))
        ratios = [max(row.ratio, 0.1) for row in rows]
        colours = [COLOURS[row.verdict] for row in rows]
        bars = panel.barh(places, [ratio - 1 for ratio in ratios], left=1, color=colours)
        panel.bar_label(bars, [f"{row.ratio:.1f}x" for row in rows], padding=4, fontsize=8)
        panel.scatter([row.goal for row in rows], places, marker="|", color="black", zorder=3)
        names = [f"{row.name} ({row.peer.split(',')[0]})" for row in rows]
        panel.set_yticks(places, names, fontsize=8, parse_math=False)
        panel.set_ylim(len(rows) - 0.4, -0.6)
        panel.set_xscale("log")
        panel.xaxis.set_major_formatter("{x:g}x")
        cut = "" if len(rows) == len(parts[title]) else f": the worst of {len(parts[title])}"
        panel.set_title(title + cut, loc="left", fontsize=10, fontweight="bold")
    panels[-1].set_xlabel("Times as good as the peer at its best setting. A tick marks each goal.")
    page.savefig(path, dpi=120)


def write(folder: pathlib.Path, parts: Parts, context: dict[str, Any]) -> None:
    rows = {
        title: [dataclasses.asdict(r) | {"ratio": r.ratio, "verdict": r.verdict} for r in part]
        for title, part in parts.items()
    }
    (folder / "results.json").write_text(json.dumps(context | {"parts": rows}, indent=1) + "\n")
    heading = ", ".join(f"{key}: {value}" for key, value in context.items())
    (folder / "results.md").write_text(f"# Benchmarks\n\n{heading}\n\n{table(parts)}")
    plot(parts, folder / "results.png")
