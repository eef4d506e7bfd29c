import gc
import os
import pickle
import types
import weakref

import millstream
import numpy as np
import pytest

DOUBLE = b"""
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "y" op: "AddV2" input: "x" input: "x" }
"""
SQUARE = b'node { name: "z" op: "Square" input: "y" }'


def test_the_interface_of_the_design():
    with millstream.Session(model=None, cpu_devices=1, threads=None) as s:
        s.extend(DOUBLE)
        s.extend(SQUARE)
        a, b = s.run(["y:0", "z:0"], feeds={"x:0": np.float32([1, 2])}, targets=["y"], timeout=0.5)
        assert (a.tolist(), b.tolist(), a.dtype) == ([2, 4], [4, 16], np.float32)
        s.close()
        s.close()
    with pytest.raises(millstream.CancelledError, match="closed"):
        s.run("y", {"x": 1})


def test_results_have_the_form_of_the_fetches():
    session = millstream.Session(DOUBLE)
    one = session.run("y", {"x": 1})
    assert (type(one), one.shape, one) == (np.ndarray, (), 2)
    assert session.run(("y", "x"), types.MappingProxyType({"x": 1})) == [2, 1]
    assert session.run(name for name in ()) == []
    assert session.run({7: "y"}, {"x": 1}) == {7: 2}
    assert session.run(feeds={"x": 1}, targets="y") == []


def test_a_model_is_a_path_or_bytes(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.pbtxt")
    path.write_bytes(DOUBLE)
    for model in (path, str(path), DOUBLE, bytearray(DOUBLE), memoryview(DOUBLE)):
        assert millstream.Session(model).run("y", {"x": 4}) == 8
    with pytest.raises(millstream.NotFoundError, match="absent"):
        millstream.Session(tmp_path / "absent")
    with pytest.raises(millstream.InvalidArgumentError, match="not a int"):
        millstream.Session(3)
    with pytest.raises(millstream.InvalidArgumentError, match="threads"):
        millstream.Session(DOUBLE, threads=-1)


def test_errors_have_their_code_and_class():
    session = millstream.Session(DOUBLE)
    with pytest.raises(millstream.Error, match="nowhere") as raised:
        session.run("nowhere")
    assert (type(raised.value), raised.value.code) == (millstream.NotFoundError, 5)
    assert pickle.loads(pickle.dumps(raised.value)).code == 5
    assert sorted(kind.code for kind in millstream.Error.__subclasses__()) == list(range(1, 17))
    with pytest.raises(millstream.InvalidArgumentError, match="expected a name but got 3"):
        session.run([3])
    with pytest.raises(millstream.InvalidArgumentError, match="NaN"):
        session.run("y", {"x": 1}, timeout=float("nan"))


def test_a_prepared_step_takes_its_feeds_in_order(graph):
    a, b = graph.placeholder("a"), graph.placeholder("b", "int32")
    results = [a * 2, b + 1]
    step = millstream.Session(graph).prepare(results, feeds=[a, "b"])
    gc.collect()  # The step keeps its session.
    assert step(1.5, 2) == [3, 3]
    with pytest.raises(millstream.InvalidArgumentError, match=r"each of \[a, b\] but got 1"):
        step(1)
    with pytest.raises(millstream.InvalidArgumentError, match='feed "b".*0.5'):
        step(1, 0.5)


def test_a_signature_is_called_by_keyword(tmp_path):
    tensor = 'value { name: "%s:0" dtype: DT_FLOAT tensor_shape { dim { size: -1 } } }'
    (tmp_path / "saved_model.pbtxt").write_text(f"""meta_graphs {{
        meta_info_def {{ tags: "serve" }}
        graph_def {{ {DOUBLE.decode()} }}
        signature_def {{ key: "serving_default" value {{
            inputs {{ key: "number" {tensor % "x"} }} outputs {{ key: "twice" {tensor % "y"} }}
            inputs {{ key: "same" {tensor % "x"} }}
        }} }} }}""")
    session = millstream.Session(tmp_path, tags=["serve"])
    serve = session.signature()
    assert list(session.signatures) == ["serving_default"]
    assert (serve.inputs["number"].shape, serve.outputs["twice"].dtype) == ((None,), "float32")
    assert serve(number=[2], timeout=10) == {"twice": [4]}
    assert serve(number=[2], same=np.int32([2])) == {"twice": [4]}
    with pytest.raises(millstream.InvalidArgumentError, match="fed twice"):
        serve(number=[2], same=[3])
    with pytest.raises(millstream.InvalidArgumentError, match='no input "n"; it has: number'):
        serve(n=[2])
    with pytest.raises(millstream.InvalidArgumentError, match="input number, which is missing"):
        serve()
    with pytest.raises(millstream.NotFoundError, match="has: serving_default"):
        session.signature("train")


def test_save_and_restore(graph, tmp_path):
    weights = graph.variable("weights", [1.0, 2.0])
    with millstream.Session(graph) as first, millstream.Session(graph) as second:
        first.variable("weights").assign([3, 4])
        first.save(tmp_path / "checkpoint")
        second.restore(tmp_path / "checkpoint")
        assert second.run(weights).tolist() == [3, 4]


@pytest.fixture
def waiter(graph):
    """A session, and a value for which a step must wait."""
    (value,) = graph.staging_area("area", ["int32"]).take()
    with millstream.Session(graph) as session:
        yield session, value


def test_a_deadline_names_the_wait(waiter):
    session, value = waiter
    with pytest.raises(millstream.DeadlineExceededError, match='staging area "area"'):
        session.run(value, timeout=0.001)


def test_other_threads_extend_and_close_while_a_step_waits(waiter, pool, until_waiting):
    session, value = waiter
    step = pool.submit(session.run, value)
    until_waiting(session)
    session.extend(DOUBLE)
    assert session.run("y", {"x": 1}) == 2
    session.close()
    assert isinstance(step.exception(), millstream.CancelledError)


def test_ctrl_c_ends_a_step_and_loses_nothing(waiter, interrupt_when_waiting):
    session, value = waiter
    interrupt_when_waiting(session)
    with pytest.raises(KeyboardInterrupt):
        session.run(value)
    session.staging_area("area").put(7)
    assert session.run(value) == 7


def test_ctrl_c_ends_a_loop(run_script):
    code = """
        import signal
        g = millstream.Graph()
        forever = g.while_loop(lambda x: x > 0, lambda x: x + 1, g.placeholder("x"))
        session = millstream.Session(g)
        session.run(forever, {"x": 0})
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            session.run(forever, {"x": 1})
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_script(code) == "interrupted\n"


def test_started_steps_wait_without_threads(waiter, until_waiting):
    session, value = waiter
    take = session.prepare(value)
    cancelled, served = take.start(), take.start()
    until_waiting(session, 2)
    assert not served.done()
    cancelled.cancel()
    with pytest.raises(millstream.CancelledError):
        cancelled.result()
    session.staging_area("area").put(5)
    assert served.result() == 5 and served.result() is served.result()
    with pytest.raises(millstream.DeadlineExceededError):
        take.start(timeout=0).result()


def test_an_unused_session_is_freed_at_once():
    reference = weakref.ref(millstream.Session(DOUBLE))
    assert reference() is None


def test_threads_0_works_after_a_fork(run_script):
    code = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.
        g = millstream.Graph()
        x = g.placeholder("x")
        y = (x @ x).sum()
        ones = np.ones((256, 256), np.float32)
        millstream.Session(g).run(y, {x: ones})  # The parent has used a pool.
        inherited = millstream.Session(g, threads=0)
        if os.fork() == 0:
            fresh = millstream.Session(g, threads=0)
            print(int(inherited.run(y, {x: ones})), int(fresh.run(y, {x: ones})))
            print(len(os.listdir("/proc/self/task")), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_script(code).split() == [str(256**3), str(256**3), "1"]


def test_the_interpreter_exits_while_daemon_threads_run_and_wait(run_script):
    code = """
        g = millstream.Graph()
        y = g.placeholder("x") + 1
        (never,) = g.queue("never", ["int32"]).dequeue()
        session = millstream.Session(g)
        running = threading.Barrier(4)

        def spin():
            running.wait()
            while True:
                session.run(y, {"x": np.ones((200, 200))[::2]})

        for work in (spin, spin, spin, lambda: session.run(never), session.queue("never").dequeue):
            threading.Thread(target=work, daemon=True).start()
        running.wait()
        print("leaving")
    """
    assert run_script(code) == "leaving\n"
