"""Times every family of ops and every resource beside TensorFlow, on a tiny and a large input.

PYTHONPATH=build/python python -m bench.breadth [PATTERN]
"""

import argparse
import contextlib
import pathlib
import re
import tempfile
from typing import Any

from bench.side_by_side import Step, compare  # isort: skip  # It sets TensorFlow's log level.

import millstream
import tensorflow as tf

from bench.breadth import arithmetic, arrays, planning, state
from bench.breadth.draw import Draw
from bench.rows import Row

CASES = arithmetic.CASES | arrays.CASES | state.CASES | planning.CASES


def measure(case: str, label: str, n: int, seed: int, round_seconds: float) -> Row:
    with contextlib.ExitStack() as cleanup:
        draw = Draw(seed, pathlib.Path(cleanup.enter_context(tempfile.TemporaryDirectory())))
        with tf.Graph().as_default() as graph:
            fetches = tf.nest.flatten(CASES[case](draw, n))
        graph_def, names = graph.as_graph_def().SerializeToString(), [f.name for f in fetches]

        def start_ours(stack: contextlib.ExitStack = cleanup) -> Step:
            session = stack.enter_context(millstream.Session(graph_def))
            for op in draw.setup:
                session.run(targets=op.name, feeds=draw.feeds)
            return session.prepare(names)

        def start_theirs(stack: contextlib.ExitStack = cleanup) -> Step:
            session = tf.compat.v1.Session(graph=graph)
            stack.callback(session.close)
            for op in draw.setup:
                session.run(op, draw.feeds)
            # With no feeds, this goes straight to the C API.
            return session.make_callable(fetches if len(fetches) > 1 else fetches[0])

        def first_step(start: Any) -> Step:
            def step() -> Any:
                with contextlib.ExitStack() as stack:
                    return start(stack)()

            return step

        if case in planning.CASES:
            ours, theirs = first_step(start_ours), first_step(start_theirs)
            return compare(label, lambda: ours, theirs, round_seconds)
        return compare(label, start_ours, start_theirs(), round_seconds)


def main() -> None:
    parser = argparse.ArgumentParser("bench.breadth", description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("--seed", type=int, default=1, help="changes the inputs")
    parser.add_argument("--scale", type=float, default=1.0, help="changes the large inputs' size")
    args = parser.parse_args()
    # The last figure is the seconds that a round of timing takes.
    sizes = [("tiny", 4, 0.001), ("large", 4 * max(1, round(250 * args.scale**0.5)), 0.004)]
    runs = [(case, f"{case}, {size}", n, seconds) for case in CASES for size, n, seconds in sizes]
    if not (chosen := [run for run in runs if re.search(args.pattern, run[1])]):
        parser.error(f"no name matches {args.pattern}; they are such as '{runs[0][1]}'")
    for case, label, n, seconds in chosen:
        measure(case, label, n, args.seed, seconds).print()


if __name__ == "__main__":
    main()
