"""Lesson 4: each step computes on one batch while it stages the next."""

import millstream
import numpy as np

g = millstream.Graph()
upcoming = g.placeholder("upcoming", "float32", [64, 256])
with g.device("/gpu:0"):  # Without a GPU, this is the CPU.
    area = g.staging_area("batches", [("float32", [64, 256])], capacity=2)
    stage = area.put(upcoming)
    (batch,) = area.take()
    energy = batch.square().mean()

batches = [np.full((64, 256), number, np.float32) for number in range(1, 6)]
with millstream.Session(g) as session, session.trace() as trace:
    session.run(feeds={upcoming: batches[0]}, targets=stage)  # Fills the pipeline.
    energies = [session.run(energy, {upcoming: later}, targets=stage) for later in batches[1:]]
    energies.append(session.run(energy))  # Drains it.
trace.save("double_buffering.html")

print([float(each) for each in energies])
assert energies == [1, 4, 9, 16, 25]
