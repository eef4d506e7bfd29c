"""Times calls from Python beside tf.compat.v1.Session, on the same graph in one process.

PYTHONPATH=build/python build/venv/bin/python -m bench.python_calls
"""

import sys
from typing import Any

import millstream
import numpy as np

from bench.side_by_side import Step, median_microseconds, tf

GOAL = 40  # For the first row.


def time_both(theirs: Step, ours: Step) -> list[float]:
    np.testing.assert_array_equal(ours(), theirs())
    return median_microseconds(theirs, ours, round_seconds=0.05)


def main() -> int:
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, name="x")
        tf.negative(x, name="y")
        tf.gather(x, 0, name="first")
    theirs, ours = tf.compat.v1.Session(graph=graph), millstream.Session(graph)

    def by_name(fetch: str, value: Any) -> list[float]:
        return time_both(
            lambda: theirs.run([fetch], {"x:0": value}), lambda: ours.run([fetch], {"x:0": value})
        )

    small, large = np.ones(1, np.float32), np.ones(1 << 22, np.float32)
    their_step, our_step = theirs.make_callable("y:0", [x]), ours.prepare("y:0", ["x:0"])
    rows = {
        "One op on a NumPy array of one float": by_name("y:0", small),
        "The same on a Python float": by_name("y:0", 1.0),
        "The same, prepared": time_both(lambda: their_step(small), lambda: our_step(small)),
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
