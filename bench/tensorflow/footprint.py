"""Measures what embedding costs beside TensorFlow: size, start-up, memory and the smallest step.

The libraries take turns on step_latency, each run in a new process. Each of TensorFlow's figures is
from the build and setting with the best median for it.
"""

import json
import pathlib
import statistics
import subprocess
import tempfile
from collections.abc import Iterator

from bench.peers import TensorFlow
from bench.rows import Row
from bench.tensorflow.compare import SETTINGS, Figures, measure, measure_ours

MOST_MEGABYTES = 8
ROUNDS = 3


def stripped_megabytes(library: pathlib.Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        stripped = pathlib.Path(folder, "stripped")
        subprocess.run(["strip", "-o", stripped, library], check=True)
        return stripped.stat().st_size / 1e6


def prepared_step_us(benchmarks: pathlib.Path) -> float:
    only = "--benchmark_filter=^PreparedChain/nodes:1/floats:1$"
    report = subprocess.check_output([benchmarks, only, "--benchmark_format=json"])
    return float(json.loads(report)["benchmarks"][0]["real_time"]) / 1e3


def median(runs: list[Figures | None], figure: str) -> float:
    return float(statistics.median(run[figure] if run else float("inf") for run in runs))


def compare(build: pathlib.Path, graphs: pathlib.Path, peers: list[TensorFlow]) -> Iterator[Row]:
    size = stripped_megabytes(build / "lib/libmillstream.so")
    yield Row("stripped library", size, MOST_MEGABYTES, "the limit", unit="MB")

    stem = graphs / "step_latency"
    theirs: dict[str, list[Figures | None]] = {}
    ours, steps = [], []
    for _ in range(ROUNDS):
        for setting, config in SETTINGS.items():
            for peer in peers:
                run = measure(build, peer.library, stem, config)
                theirs.setdefault(f"{peer.name}, {setting}", []).append(run)
            ours.append(measure_ours(build, stem))
        steps.append(prepared_step_us(build / "bin/millstream_bench"))

    for name, figure, own, unit, goal in [
        ("load to first result", "first_result_ms", median(ours, "first_result_ms"), "ms", 15),
        ("peak memory", "peak_mb", median(ours, "peak_mb"), "MiB", 6),
        ("prepared C++ step", "round_us", statistics.median(steps), "µs", 15),
    ]:
        best, label = min((median(runs, figure), label) for label, runs in theirs.items())
        yield Row(name, own, best, label, goal, unit=unit)
