import gc
import queue as python_queue

import millstream
import numpy as np
import pytest


def plain(element):
    return [array.tolist() for array in element]


def test_the_host_finds_an_area_as_the_graph_declares_it(graph):
    image, label = graph.staging_area("frames", ["float32", "string"], capacity=1).take()
    area = millstream.Session(graph).staging_area("frames")
    gc.collect()  # The area keeps its session.
    area.put([1, 2], "cat")
    with pytest.raises(millstream.DeadlineExceededError, match="1 of 1"):
        area.put([3], "dog", timeout=0)
    with pytest.raises(millstream.InvalidArgumentError, match=r"\[float32, string\] but got 1"):
        area.put([3])
    assert (area.size(), area.name, area.peek()[0].dtype) == (1, "frames", np.float32)
    assert repr(area) == '<staging area "frames" (1 of 1 elements)>'
    area.close()
    assert area.closed and plain(area.take()) == [[1, 2], b"cat"]
    with pytest.raises(millstream.OutOfRangeError):
        area.take()


def test_names_are_shared_names_or_those_of_nodes(graph):
    graph.op("FIFOQueueV2", component_types=["int32"], name="private")
    graph.op("FIFOQueueV2", component_types=["int32"], shared_name="jobs", name="here")
    graph.op("MutexV2", shared_name="twice", container="a", name="first")
    graph.op("MutexV2", shared_name="twice", container="b")
    size = graph.op("QueueSizeV2", graph.op("FIFOQueueV2", component_types=["int32"], name="q"))
    session = millstream.Session(graph)
    session.queue("q:0").enqueue(1)
    session.queue("here").enqueue(1)
    assert (session.run(size), session.queue("jobs").size()) == (1, 1)
    assert session.queue("private").size() == 0
    assert session.mutex("first").name == "twice"
    with pytest.raises(millstream.InvalidArgumentError, match="give a node's name"):
        session.mutex("twice")
    with pytest.raises(millstream.NotFoundError, match='no queue "job"; it has .*"jobs"'):
        session.queue("job")


def test_a_map_joins_the_parts_of_an_element(graph):
    _, total = graph.map_staging_area("map", ["int32", "float32"], ordered=True).take(5)
    session = millstream.Session(graph)
    area = session.map_staging_area("map", ordered=True)
    area.put(5, 1.5, indices=[1])
    assert (area.size(), area.incomplete_size()) == (0, 1)
    area.put(5, 7, indices=[0])
    area.put(2, 8, 9)
    assert plain(area.peek(5, indices=[0])) == [7]
    assert plain(area.take_any()) == [2, 8, 9]
    assert session.run(total) == 1.5
    with pytest.raises(millstream.InvalidArgumentError, match="no component 2"):
        area.put(1, 0, indices=[2])


def test_queues():
    queue = millstream.Queue(["int32", "string"], shapes=[[None], []], kind="padding")
    queue.enqueue([1], "a")
    queue.enqueue_many([[2, 3], [4, 5]], ["b", "c"])
    assert plain(queue.dequeue_many(2)) == [[[1, 0], [2, 3]], [b"a", b"b"]]
    queue.close()
    assert plain(queue.dequeue_up_to(2)) == [[[4, 5]], [b"c"]]
    with pytest.raises(millstream.CancelledError):
        queue.enqueue([1], "a")
    with pytest.raises(millstream.InvalidArgumentError, match="none of"):
        millstream.Queue([np.int32], kind="lifo")


def test_barriers():
    barrier = millstream.Barrier([np.float32, int], shapes=[[], [2]])
    barrier.insert_many(0, ["a", "b"], [0.5, 1.5])
    barrier.insert_many(1, ["b"], [[1, 2]])
    assert (barrier.ready_size(), barrier.incomplete_size()) == (1, 1)
    with pytest.raises(millstream.InvalidArgumentError, match="2"):
        barrier.insert_many(2, ["a"], [1])
    barrier.close(cancel_pending=True)
    assert plain(barrier.take_many(2, allow_small_batch=True))[1:] == [[b"b"], [1.5], [[1, 2]]]


def test_threads_pass_every_element_through_a_small_queue(pool):
    queue = millstream.Queue(["int64"], capacity=1)
    producers = [pool.submit(lambda: [queue.enqueue(i) for i in range(200)]) for _ in range(3)]
    taken = [int(queue.dequeue(timeout=60)[0]) for _ in range(600)]
    assert sorted(taken) == sorted([*range(200)] * 3)
    assert [producer.exception() for producer in producers] == [None] * 3


def test_a_mutex_excludes_threads_and_steps(graph, pool):
    count = graph.variable("count", 0)
    increment = graph.mutex("mutex").critical_section(lambda: count.assign(count + 1))
    session = millstream.Session(graph)
    mutex, variable = session.mutex("mutex"), session.variable("count")

    def from_the_host():
        with mutex:
            variable.assign(variable.read() + 1)

    clients = [from_the_host, session.prepare(targets=increment)] * 2
    list(pool.map(lambda client: [client() for _ in range(200)], clients))
    assert variable.read() == 800
    with mutex.lock(timeout=1), pytest.raises(millstream.DeadlineExceededError, match="held"):
        mutex.lock(timeout=0)
    mutex.lock(timeout=0).release()


@pytest.mark.parametrize(
    "block",
    [
        lambda session: session.queue("queue").dequeue(),
        lambda session: session.staging_area("area").peek(),
        lambda session: [session.mutex("mutex").lock() for _ in range(2)],
    ],
)
def test_ctrl_c_ends_a_blocking_call(graph, block, interrupt_when_waiting):
    graph.queue("queue", ["int32"])
    graph.staging_area("area", ["int32"]).take()
    graph.mutex("mutex")
    session = millstream.Session(graph)
    interrupt_when_waiting(session)
    with pytest.raises(KeyboardInterrupt):
        block(session)
    assert not session.waits()


@pytest.mark.parametrize("end", ["close", "reset"])
def test_the_end_of_a_resource_ends_its_waits(graph, end, pool, until_waiting):
    graph.queue("queue", ["int32"])
    session = millstream.Session(graph)
    queue = session.queue("queue")
    waiting = pool.submit(queue.dequeue)
    until_waiting(session)
    getattr(session, end)()
    assert isinstance(waiting.exception(), millstream.CancelledError)
    with pytest.raises(millstream.NotFoundError, match="destroyed"):
        queue.size()


@pytest.mark.parametrize("options", [{}, {"threads": 0}, {"schedule_seed": 1}])
def test_iterators(graph, options):
    squares = graph.range(5).map(lambda i: i * i).prefetch(2)
    squares.batch(2).iterator("batches")
    squares.multi_device_iterator("shards", ["/cpu:0", "/cpu:0"], buffer_size=4)
    session = millstream.Session(graph, **options)
    assert [batch.tolist() for (batch,) in session.iterator("batches")] == [[0, 1], [4, 9], [16]]
    with pytest.raises(millstream.OutOfRangeError):
        session.iterator("batches").get(timeout=10)
    shards = session.multi_device_iterator("shards")
    assert [shards.get(shard)[0] for shard in (1, 1, 0)] == [1, 9, 0]


def test_the_watchdog_calls_the_host(graph):
    ping = graph.heartbeat()
    exit_codes = python_queue.Queue()
    with millstream.Session(graph, on_shutdown=exit_codes.put) as session:
        assert session.heartbeat.answer("wait_for_coordinator", 600_000).health == "ok"
        assert session.heartbeat.armed and session.heartbeat.on_termination_signal()
        response = millstream.HeartbeatResponse.parse(session.run(ping))
        assert response.health == "received_shutdown_signal"
        session.heartbeat.answer("shutdown_after_timeout", timeout_ms=0, exit_code=42)
        assert exit_codes.get(timeout=60) == 42
