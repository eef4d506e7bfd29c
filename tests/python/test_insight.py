import json
import shutil

import millstream
import pytest


@pytest.fixture
def pipeline(graph):
    area = graph.staging_area("area", ["float32"])
    area.put(graph.placeholder("x") * (graph.constant(2.0) + 1)).named("put")
    area.take()[0].named("taken")
    with millstream.Session(graph) as session:
        yield session


def test_a_trace_is_saved_and_shown(pipeline, tmp_path):
    with pipeline.trace() as trace:
        pipeline.run(feeds={"x": 1}, targets="put")
        pipeline.run("taken")
        with pytest.raises(millstream.FailedPreconditionError, match="stop"):
            trace.json()
    trace.save(tmp_path / "trace.json")
    trace.save(tmp_path / "trace.html")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert any("Unstage" in json.dumps(event) for event in events if event["ph"] == "X")
    assert (tmp_path / "trace.html").read_text() == trace.html()
    assert trace._repr_html_().startswith("<iframe") and "step" in trace.summary()
    with pytest.raises(millstream.InvalidArgumentError, match="json"):
        trace.save(tmp_path / "trace.png")


def test_explain_and_draw(pipeline):
    assert "folded" in pipeline.explain(feeds="x", targets="put")
    assert "Unstage" in pipeline.draw().dot
    assert "Unstage" not in pipeline.draw(feeds="x", targets="put", plan=True).dot


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_a_drawing_shows_as_svg(pipeline):
    assert "<svg" in pipeline.draw("taken")._repr_svg_()


def test_the_report_says_who_waits_for_what(pipeline, pool, until_waiting):
    assert not pipeline.waits()
    pool.submit(pipeline.run, "taken")
    until_waiting(pipeline)
    pool.submit(pipeline.staging_area("area").take)
    until_waiting(pipeline, 2)
    step, host = pipeline.waits().entries
    assert ("taken" in step.step, "Unstage" in step.node, host.step) == (True, True, "the host")
    assert step.resource == 'staging area "area"' and step.reason in str(pipeline.waits())
    pipeline.close()


def count_with(graph, step, seed):
    session = millstream.Session(graph, schedule_seed=seed)
    for client in [session.prepare(targets=step).start() for _ in range(3)]:
        client.result()
    return int(session.variable("count").read())


def test_a_seed_replays_a_race_that_a_mutex_removes(graph):
    count = graph.variable("count", 0)
    racing = count.assign(count + 1)
    locked = graph.mutex("mutex").critical_section(lambda: count.assign(count + 1))
    outcomes = [count_with(graph, racing, seed) for seed in range(30)]
    assert min(outcomes) < max(outcomes) == 3
    assert outcomes == [count_with(graph, racing, seed) for seed in range(30)]
    assert {count_with(graph, locked, seed) for seed in range(30)} == {3}


def test_under_a_seed_a_stall_is_reported_and_deadlines_take_no_time(graph):
    (value,) = graph.staging_area("area", ["int32"]).take()
    session = millstream.Session(graph, schedule_seed=1)
    take = session.prepare(value)
    with pytest.raises(millstream.DeadlineExceededError):
        take.start(timeout=3600).result()
    stuck = take.start()
    with pytest.raises(millstream.AbortedError, match='staging area "area"'):
        stuck.result()
    session.staging_area("area").put(1)
    while session.advance():
        pass
    assert stuck.done() and stuck.result() == 1
