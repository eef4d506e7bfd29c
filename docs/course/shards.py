"""Lesson 7: one dataset is dealt to two shards, and a watchdog ends a step that is stuck."""

import millstream

g = millstream.Graph()
shards = g.range(100).multi_device_iterator("shards", ["/cpu:0", "/cpu:1"], buffer_size=2)
(even,), (odd,) = shards.get(0), shards.get(1)
arm_watchdog = g.heartbeat(timeout_ms=50, exit_code=3)

with millstream.Session(g, cpu_devices=2) as session, session.trace() as trace:
    for turn in range(3):
        assert session.run([even, odd]) == [2 * turn, 2 * turn + 1]

    # The reader of shard 1 falls silent. Shard 0 gets only as far ahead as the buffer allows.
    assert [session.run(even) for _ in range(3)] == [6, 8, 10]
    try:
        session.run(even, timeout=0.01)
    except millstream.DeadlineExceededError as error:
        print(error)

    # With no deadline, only the watchdog would end that wait. No further heartbeat comes.
    try:
        session.run([arm_watchdog, even])
    except millstream.CancelledError as error:
        print(error)

    assert session.run([odd, even]) == [7, 12]  # Nothing was lost.
trace.save("shards.html")
