"""Lesson 5: prices and quantities arrive in different orders, and are joined by key."""

import millstream

g = millstream.Graph()
orders = g.barrier("orders", [("float32", []), ("float32", [])])
key = g.placeholder("key", "string", [1])
number = g.placeholder("number", "float32", [1])
_, keys, price, quantity = orders.take_many(2)
bill = price * quantity
inserts = [orders.insert_many(component, key, number) for component in (0, 1)]

with millstream.Session(g, schedule_seed=0) as session:
    set_price, set_quantity = (session.prepare(feeds=[key, number], targets=t) for t in inserts)
    take = session.prepare([keys, bill])

    with session.trace() as trace:
        two_bills = take.start()  # Parks until two orders are complete.
        for name, amount in [("tea", 3), ("jam", 5), ("oil", 8)]:
            set_price([name], [amount])
        set_quantity(["oil"], [2])
        waits = session.waits()
        set_quantity(["tea"], [10])
        names, bills = two_bills.result()
    trace.save("barrier.html")

    print(waits)
    print(names, bills)
    assert (list(names), list(bills)) == ([b"tea", b"oil"], [30, 16])
    assert session.barrier("orders").incomplete_size() == 1
