"""Times calls from Python beside tf.compat.v1.Session, on the same graph in one process.

PYTHONPATH=build/python build/venv/bin/python -m bench.python_calls
"""

import dataclasses
from typing import Any

import millstream
import numpy as np

from bench.rows import Row
from bench.side_by_side import Step, compare, tf

GOAL = 40  # For one op, by name.


def main() -> None:
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, name="x")
        tf.negative(x, name="y")
        tf.gather(x, 0, name="first")
    theirs, ours = tf.compat.v1.Session(graph=graph), millstream.Session(graph)

    def row(name: str, their_step: Step, our_step: Step) -> Row:
        return compare(name, lambda: our_step, their_step, round_seconds=0.05)

    def by_name(name: str, fetch: str, value: Any) -> Row:
        return row(
            name,
            lambda: theirs.run([fetch], {"x:0": value}),
            lambda: ours.run([fetch], {"x:0": value}),
        )

    small, large = np.ones(1, np.float32), np.ones(1 << 22, np.float32)
    their_step, our_step = theirs.make_callable("y:0", [x]), ours.prepare("y:0", ["x:0"])
    dataclasses.replace(by_name("one op on a NumPy float", "y:0", small), goal=GOAL).print()
    by_name("one op on a Python float", "y:0", 1.0).print()
    row("one op, prepared", lambda: their_step(small), lambda: our_step(small)).print()
    by_name("a list of 1,000 floats", "y:0", [1.0] * 1000).print()
    by_name("feeding 16 MB", "first:0", large).print()
    by_name("feeding 16 MB from float64", "first:0", large.astype(np.float64)).print()
    by_name("feeding and fetching 16 MB", "y:0", large).print()


if __name__ == "__main__":
    main()
