#!/usr/bin/env python3
"""Times calls from Python beside tf.compat.v1.Session, on the same graph in one process.

PYTHONPATH=build/python build/venv/bin/python bench/tensorflow/python_calls.py
"""

import os
import statistics
import sys
import timeit
from collections.abc import Callable
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import millstream
import numpy as np
import tensorflow as tf

GOAL = 40  # For the first row.
ROUNDS = 7
ROUND_SECONDS = 0.02


def median_microseconds(*calls: Callable[[], Any]) -> list[float]:
    """The calls take turns, so that a change in the machine's speed affects all alike."""
    results = [call() for call in calls]
    for result in results:
        np.testing.assert_array_equal(result, results[0])
    counts = [max(1, int(ROUND_SECONDS / timeit.timeit(call, number=5) * 5)) for call in calls]
    rounds = [
        [timeit.timeit(call, number=n) / n * 1e6 for call, n in zip(calls, counts, strict=True)]
        for _ in range(ROUNDS)
    ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> int:
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, name="x")
        tf.negative(x, name="y")
        tf.gather(x, 0, name="first")
    theirs, ours = tf.compat.v1.Session(graph=graph), millstream.Session(graph)

    def by_name(fetch: str, value: Any) -> list[float]:
        return median_microseconds(
            lambda: theirs.run([fetch], {"x:0": value}), lambda: ours.run([fetch], {"x:0": value})
        )

    small, large = np.ones(1, np.float32), np.ones(1 << 22, np.float32)
    their_step, our_step = theirs.make_callable("y:0", [x]), ours.prepare("y:0", ["x:0"])
    rows = {
        "One op on a NumPy array of one float": by_name("y:0", small),
        "The same on a Python float": by_name("y:0", 1.0),
        "The same, prepared": median_microseconds(
            lambda: their_step(small), lambda: our_step(small)
        ),
        "A list of 1,000 floats": by_name("y:0", [1.0] * 1000),
        "Feeding 16 MB, fetching one element": by_name("first:0", large),
        "The same from float64": by_name("first:0", large.astype(np.float64)),
        "Feeding and fetching 16 MB": by_name("y:0", large),
    }
    print("| Call | TensorFlow, µs | Millstream, µs | Ratio |\n| --- | --- | --- | --- |")
    for name, (slow, fast) in rows.items():
        print(f"| {name} | {slow:,.1f} | {fast:,.2f} | {slow / fast:.1f} |")
    slow, fast = next(iter(rows.values()))
    print(
        f"\nThe goal of {GOAL} for the first row is {'met' if slow / fast >= GOAL else 'MISSED'}."
    )
    return int(slow / fast < GOAL)


if __name__ == "__main__":
    sys.exit(main())
