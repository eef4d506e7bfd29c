"""Lesson 3: a thousand steps wait at once, on a pool of one thread."""

import millstream

g = millstream.Graph()
area = g.staging_area("area", [("int32", [])])
(first,) = area.peek(0)
put = area.put(42)

with millstream.Session(g, threads=1) as session:
    peek = session.prepare(first)
    peeks = [peek.start() for _ in range(1000)]
    try:
        peek(timeout=0.1)  # One more, which gives up.
    except millstream.DeadlineExceededError as error:
        print(error)
    session.prepare(targets=put).start().result()  # The same one thread is free to run it.
    assert all(waiting.result() == 42 for waiting in peeks)

# The same with two peeks, slowed down for watching.
with millstream.Session(g, schedule_seed=0) as session:
    peek, stage = session.prepare(first), session.prepare(targets=put)
    with session.trace() as trace:
        peeks = [peek.start(), peek.start()]
        while session.advance():
            pass
        stage()
        assert [waiting.result() for waiting in peeks] == [42, 42]
trace.save("parking.html")
