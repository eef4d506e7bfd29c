#!/usr/bin/env python3
"""Measures what embedding costs beside TensorFlow: size, start-up, memory and the smallest step.

Usage: footprint.py BUILD_DIR WORKLOAD_DIR LIBTENSORFLOW

The libraries take turns on step_latency, each run in a new process. Each of TensorFlow's figures is
from the setting with the best median for it. Exits 1 if a goal is missed.
"""

import argparse
import json
import pathlib
import statistics
import subprocess
import sys
import tempfile

from compare import DEFAULT, SETTINGS, Figures, measure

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


def median(runs: list[Figures], figure: str) -> float:
    return float(statistics.median(run[figure] for run in runs))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("build", type=pathlib.Path)
    parser.add_argument("workloads", type=pathlib.Path)
    parser.add_argument("tensorflow", type=pathlib.Path)
    args = parser.parse_args()

    def run(library: pathlib.Path, config: str) -> Figures:
        timer, stem = args.build / "bin/time_c_api", args.workloads / "step_latency"
        figures = measure(str(timer), str(library.absolute()), str(stem), config)
        return figures or sys.exit(f"{library} failed on {stem}")

    theirs: dict[str, list[Figures]] = {config: [] for config in SETTINGS.values()}
    ours, steps = [], []
    for _ in range(ROUNDS):
        for config, runs in theirs.items():
            runs.append(run(args.tensorflow, config))
            ours.append(run(args.build / "lib/libmillstream_tf.so", DEFAULT))
        steps.append(prepared_step_us(args.build / "bin/millstream_bench"))

    size = stripped_megabytes(args.build / "lib/libmillstream.so")
    print(f"{'stripped library, MB':26} Millstream {size:.1f} (goal: at most {MOST_MEGABYTES})")
    met = size <= MOST_MEGABYTES
    for title, figure, own, goal in [
        ("load to first result, ms", "first_result_ms", median(ours, "first_result_ms"), 15),
        ("peak memory, MiB", "peak_mb", median(ours, "peak_mb"), 6),
        ("prepared C++ step, us", "round_us", statistics.median(steps), 15),
    ]:
        best = min(median(runs, figure) for runs in theirs.values())
        ratio = f"{best / own:.1f}x (goal {goal}x)"
        print(f"{title:26} Millstream {own:.3g}, TensorFlow {best:.3g}: {ratio}")
        met = met and best / own >= goal
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
