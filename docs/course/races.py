"""Lesson 6: a lost update, the mutex that prevents it, and the deadlock that two can cause."""

import millstream

g = millstream.Graph()
count = g.variable("count", 0)
a, b = g.mutex("a"), g.mutex("b")


def increment() -> millstream.Value:
    return count.assign(count + 1)  # A read, an addition and a write.


racy = increment()
locked = a.critical_section(increment)
a_then_b = a.critical_section(lambda: b.critical_section(increment))
b_then_a = b.critical_section(lambda: a.critical_section(increment))


def outcome(seed: int, *clients: millstream.Value, page: str = "") -> str:
    """The count once each client has run one step, or the error of the first that fails."""
    with millstream.Session(g, schedule_seed=seed) as session:
        prepared = [session.prepare(targets=client) for client in clients]
        with session.trace() as trace:
            steps = [step.start() for step in prepared]
            while session.advance():
                pass
        if page:
            trace.save(page)
        try:
            for step in steps:
                step.result()
        except millstream.AbortedError as error:
            return str(error)
        return str(session.run(count))


seeds = range(50)
lost = [seed for seed in seeds if outcome(seed, racy, racy) == "1"]
print(f"{len(lost)} of {len(seeds)} schedules lose an update")
assert outcome(lost[0], racy, racy, page="race.html") == "1"  # The same seed, the same race.

assert {outcome(seed, locked, locked) for seed in seeds} == {"2"}

stuck = next(seed for seed in seeds if outcome(seed, a_then_b, b_then_a) != "2")
message = outcome(stuck, a_then_b, b_then_a, page="deadlock.html")
print(message)
assert "deadlock" in message
