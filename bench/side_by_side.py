"""Times a step of Millstream's beside the same step of TensorFlow's, in one process."""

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

from bench.rows import Row

PEER = f"TensorFlow {tf.__version__}"
ROUNDS = 5

Step = Callable[[], Any]


def median_microseconds(*steps: Step, round_seconds: float) -> list[float]:
    """The steps take turns, so that a change in the machine's speed affects all alike."""
    counts = [max(1, int(round_seconds / timeit.timeit(step, number=1))) for step in steps]
    rounds = [
        [timeit.timeit(step, number=n) / n * 1e6 for step, n in zip(steps, counts, strict=True)]
        for _ in range(ROUNDS)
    ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def same(ours: Any, theirs: Any) -> bool:
    """Floats may differ by a fraction of the largest, since sums round by their order."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape:
        return False
    if theirs.dtype.kind in "biuOS":
        return np.array_equal(ours.astype(theirs.dtype), theirs)
    fraction = 1e-2 if theirs.itemsize == 2 else 2e-4
    theirs = theirs.astype(np.result_type(ours, np.float32))
    return np.allclose(ours, theirs, rtol=0, atol=fraction * np.abs(theirs).max(initial=0))


def compare(name: str, make_ours: Callable[[], Step], theirs: Step, round_seconds: float) -> Row:
    """Compares the first results of two steps, and times later ones."""
    expected = [value for value in tf.nest.flatten(theirs()) if value is not None]
    try:
        ours = make_ours()
        agrees = all(same(*pair) for pair in zip(tf.nest.flatten(ours()), expected, strict=True))
        times = median_microseconds(ours, theirs, round_seconds=round_seconds)
    except millstream.Error as error:
        print(f"{name}: {error}", file=sys.stderr)
        return Row(name, None, median_microseconds(theirs, round_seconds=round_seconds)[0], PEER)
    return Row(name, times[0], times[1], PEER, agrees=agrees)
