import gc
import threading
import weakref

import millstream
import numpy as np
import pytest


def session_of(function, schema="Custom(x: float32) -> y: float32"):
    graph = millstream.Graph(ops=[millstream.Op(schema, function)])
    graph.op("Custom", graph.placeholder("x"), name="y")
    return millstream.Session(graph)


def test_lists_attributes_and_several_outputs():
    @millstream.op("Mix(xs: N * T, tag: string, by=2.0, axes=[1], note='') -> ys: N * T, n: int32")
    def mix(xs, tag, by, axes, note):
        assert (tag.item(), axes, note) == (b"t", [1], "hello")
        return [x * by for x in xs], len(xs)

    graph = millstream.Graph(ops=[mix])
    outputs = graph.op("Mix", np.float32(1), np.float32([2, 3]), "t", by=3, note="hello").outputs
    a, b, count = millstream.Session(graph).run(outputs)
    assert (a, b.tolist(), count, count.dtype) == (3, [6, 9], 2, np.int32)


def test_a_loaded_graph_finds_the_sessions_ops():
    negate = millstream.Op("Flip(x: T) -> y: T", np.negative, pure=True)
    graph = millstream.Graph(ops=[negate])
    graph.op("Flip", graph.placeholder("x", "int32"), name="y")
    assert millstream.Session(graph.serialize(), ops=[negate]).run("y", {"x": 2}) == -2
    with pytest.raises(millstream.UnimplementedError, match="Flip"):
        millstream.Session(graph.serialize()).run("y", {"x": 2})
    with pytest.raises(millstream.InvalidArgumentError):
        millstream.Op("Broken(", print)


@pytest.mark.parametrize("size", [1, 1000])
def test_inputs_are_read_only_and_results_are_copied(size):
    kept, reused = [], np.zeros(size, np.float32)

    def function(x):
        kept.append(x)
        assert not x.flags.writeable
        return np.add(x, 1, out=reused)

    session = session_of(function)
    first, second = (session.run("y", {"x": np.full(size, i, np.float32)}) for i in (1, 2))
    session.close()
    assert (first[0], second[0], kept[0][0], kept[1][0]) == (2, 3, 1, 2)


@pytest.mark.parametrize(
    ("raised", "kind"),
    [
        (ValueError("too é"), millstream.InvalidArgumentError),
        (KeyError("k"), millstream.UnknownError),
        (StopIteration(), millstream.OutOfRangeError),
        (millstream.DataLossError("torn"), millstream.DataLossError),
    ],
)
def test_an_exception_fails_the_step_and_is_its_cause(raised, kind):
    def function(x):
        if x > 0:
            raise raised
        return x

    session = session_of(function)
    with pytest.raises(kind, match=f'"y".*{type(raised).__name__}: {raised}') as error:
        session.run("y", {"x": 1})
    assert error.value.__cause__ is raised
    assert session.run("y", {"x": -1}) == -1


def test_ctrl_c_inside_an_op_stays_a_keyboard_interrupt():
    def function(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        session_of(function).run("y", {"x": 1})


@pytest.mark.parametrize(
    ("outputs", "result", "cause"),
    [
        ("y: int32", 0.5, "output y: .*0.5"),
        ("y: int32", None, "output y: .*NoneType"),
        ("y: int32, z: int32", (1, 2, 3), "must return 2 values .* returned 3"),
    ],
)
def test_a_wrong_result_is_refused(outputs, result, cause):
    session = session_of(lambda x: result, f"Custom(x: float32) -> {outputs}")
    with pytest.raises(millstream.InvalidArgumentError, match=cause):
        session.run("y", {"x": 1})


def test_ops_run_on_pool_threads_and_may_use_their_session(pool):
    threads = set()

    def countdown(x):
        threads.add(threading.get_ident())
        return session.run("y", {"x": x - 1}) + 1 if x > 0 else 0

    session = session_of(countdown)
    assert session.prepare("y", "x").start(3).result() == 3
    assert threads and threading.get_ident() not in threads
    assert list(pool.map(lambda x: session.run("y", {"x": x}), range(9))) == list(range(9))


@pytest.mark.parametrize(
    "part",
    [
        lambda session: session,
        lambda session: session.prepare("y", "x"),
        lambda session: session.queue("queue"),
        lambda session: session.mutex("mutex"),
        lambda session: session.heartbeat,
    ],
)
def test_a_cycle_through_an_op_is_collected(part):
    def make():
        cycle = []
        graph = millstream.Graph(ops=[millstream.Op("Custom(x: T) -> y: T", lambda x: cycle)])
        graph.op("Custom", graph.placeholder("x"), name="y")
        graph.queue("queue", ["int32"])
        graph.mutex("mutex")
        session = millstream.Session(graph, on_shutdown=cycle.append)
        cycle += [part(session), graph]
        return weakref.ref(session)

    reference = make()
    assert reference() is not None
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("end", ["", "del session, g, slow; import gc; gc.collect()"])
def test_a_prefetching_op_outlives_its_session_or_the_interpreter(run_script, end):
    code = f"""
        import time
        called = threading.Semaphore(0)

        @millstream.op("Slow(x: T) -> y: T")
        def slow(x):
            called.release()
            time.sleep(0.001)
            return x

        g = millstream.Graph(ops=[slow])
        g.range(10**9).map(lambda i: g.op("Slow", i)).prefetch(10**6).iterator("numbers")
        session = millstream.Session(g)
        print(session.iterator("numbers").get()[0])
        for _ in range(20):
            called.acquire()
        {end}
    """
    assert run_script(code) == "0\n"
