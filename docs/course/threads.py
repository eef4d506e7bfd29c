"""Lesson 2: two independent branches, on small inputs and on large ones."""

import json

import millstream
import numpy as np

g = millstream.Graph()
x = g.placeholder("x", "float64", [None])
left = g.op("Cumsum", x, 0, name="left")
right = g.op("Cumsum", x, 0, reverse=True, name="right")
total = left[-1 + g.op("Size", x)] + right[0]


def threads_used(session: millstream.Session, size: int) -> int:
    step = session.prepare(total, feeds=[x])
    ones = np.ones(size)
    for _ in range(300):  # Time to measure, and to start a thread.
        assert step(ones) == 2 * size
    with session.trace() as trace:
        for _ in range(5):
            step(ones)
    trace.save(f"threads_{size}.html")
    events = json.loads(trace.json())["traceEvents"]
    return len({event["tid"] for event in events if event.get("name") in ("left", "right")})


for size in (10, 300_000):
    with millstream.Session(g) as session:
        print(f"{size} numbers: {threads_used(session, size)} thread(s)")
