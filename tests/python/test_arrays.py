"""What may be fed, and that no array is ever a way into the runtime's memory."""

import sys

import millstream
import numpy as np
import pytest
from numpy.testing import assert_array_equal

INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
NUMERIC = ["bool", *INTEGERS, "float16", "float32", "float64", "complex64", "complex128"]
LARGE = 1000  # Too many elements to lie inside a tensor.


def echo(dtype, value):
    graph = millstream.Graph()
    result = graph.placeholder("x", dtype).identity()
    return millstream.Session(graph).run(result, {"x": value})


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def layouts(array):
    read_only = array.copy()
    read_only.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    big_endian = array.astype(array.dtype.newbyteorder(">"))
    strided = np.repeat(array, 2, axis=1)[:, ::2]
    backwards = array[::-1].copy()[::-1]
    yield from (array, np.asfortranarray(array), read_only, unaligned, big_endian, strided)
    yield from (backwards, array.tolist(), list(array), array.astype(object), OnlyDLPack(array))


@pytest.mark.parametrize("dtype", NUMERIC)
@pytest.mark.parametrize("shape", [(2, 3), (30, 7)])
def test_every_layout_gives_the_same_tensor(dtype, shape):
    array = np.random.default_rng(1).integers(0, 2 if dtype == "bool" else 100, shape).astype(dtype)
    for value in layouts(array):
        result = echo(dtype, value)
        assert_array_equal(result, array, strict=True)
        assert result.flags.writeable and result.flags.c_contiguous


@pytest.mark.parametrize("source", NUMERIC)
def test_any_numeric_type_converts_to_any_other(source):
    array = np.arange(37) % 2
    for target in NUMERIC:
        assert_array_equal(echo(target, array.astype(source)), array.astype(target), strict=True)


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("float32", 0.1, np.float32(0.1)),
        ("float32", np.float64(2), np.float32(2)),
        ("float32", np.longdouble(2), np.float32(2)),
        ("float32", [np.inf, np.nan] * 20, np.float32([np.inf, np.nan] * 20)),
        ("float32", np.zeros((0, 3)), np.zeros((0, 3), np.float32)),
        ("float32", np.broadcast_to(1.0, (3, 40)), np.ones((3, 40), np.float32)),
        ("bfloat16", [1.5, 2], np.float32([1.5, 2])),
        ("int32", [], np.int32([])),
        ("int32", 3.0, np.int32(3)),
        ("int32", range(3), np.int32([0, 1, 2])),
        ("int64", -(2**63), np.int64(-(2**63))),
        ("int64", np.longlong([2**53 + 1]), np.int64([2**53 + 1])),
        ("uint64", 2**64 - 1, np.uint64(2**64 - 1)),
        ("uint64", [1, 2**63 + 1], np.array([1, 2**63 + 1], np.uint64)),
        ("float64", [0.5, 1e30], np.array([0.5, 1e30])),
        ("bool", True, np.True_),
        ("complex64", 1 + 2j, np.complex64(1 + 2j)),
    ],
)
def test_values_that_fit_are_converted(dtype, value, expected):
    assert_array_equal(echo(dtype, value), expected, strict=True)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("é", "é".encode()),
        (b"\xff\0", b"\xff\0"),
        (bytearray(b"a"), b"a"),
        ([[b"a\0", "b"]], [[b"a\0", b"b"]]),
        (np.array(["é", ""]), ["é".encode(), b""]),
        (np.array([[b"a", b"b"], [b"c", b"d"]]).T, [[b"a", b"c"], [b"b", b"d"]]),
        ([], []),
    ],
)
def test_strings_come_back_as_object_arrays_of_bytes(value, expected):
    result = echo("string", value)
    assert (result.dtype, result.tolist()) == (object, expected)


@pytest.mark.parametrize(
    ("dtype", "value", "cause"),
    [
        ("int32", 2**31, "2147483648, which does not fit in int32"),
        ("int32", [0] * 17 + [-(2**31) - 1] + [0] * 20, "element 17"),
        ("int32", 0.5, "0.5, which does not fit"),
        ("uint8", np.int32([-1]), "-1, which does not fit"),
        ("int64", 2**64, "64 bits"),
        ("float32", [0.0] * 3 + [1e300] + [0.0] * 20, "element 3"),
        ("float32", 1j, "does not fit"),
        ("bool", 2, "does not fit"),
        ("float32", "1.5", "string to float32"),
        ("float32", [1, "a"], "only numbers or only strings"),
        ("float32", None, "NoneType"),
        ("float32", [[1], [2, 3]], "inhomogeneous"),
        ("float32", np.zeros((1,) * 9), "8"),
        ("int64", np.datetime64("2020"), "datetime64"),
        ("string", 1, "int64 to string"),
        ("string", [["a"], ["b", "c"]], "equal length"),
        ("string", "\ud800", "surrogates"),
    ],
)
def test_other_values_are_refused(dtype, value, cause):
    with pytest.raises(millstream.InvalidArgumentError, match=f'feed "x".*{cause}'):
        echo(dtype, value)


def test_large_feeds_and_results_are_not_copied():
    seen = []

    @millstream.op("Look(x: float32) -> y: float32")
    def look(x):
        seen.append(x.ctypes.data)
        return 0

    graph = millstream.Graph(ops=[look])
    x = graph.placeholder("x")
    doubled = x * 2
    fetches = [doubled, graph.op("Look", graph.concat(x)), graph.op("Look", doubled)]
    session = millstream.Session(graph)
    fed = np.ones(LARGE, np.float32)
    references = sys.getrefcount(fed)
    for value in (fed, OnlyDLPack(fed)):
        seen.clear()
        result, _, _ = session.run(fetches, {x: value})
        assert set(seen) == {fed.ctypes.data, result.ctypes.data}
        assert np.from_dlpack(result).ctypes.data == result.ctypes.data
    del value
    assert sys.getrefcount(fed) == references


def scribble(*arrays):
    for array in arrays:
        array[...] = -1


def test_results_share_no_memory(graph):
    x = graph.placeholder("x")
    constant = graph.constant(np.ones(LARGE, np.float32))
    variable = graph.variable("variable", constant)
    computed = x * 1.5
    fetches = [x, x.reshape([1, -1]), constant, constant + 0, variable, computed, computed]
    session = millstream.Session(graph)
    fed = np.ones(LARGE, np.float32)
    for _ in range(2):
        results = session.run(fetches, {x: fed}) + [session.variable(variable).read()]
        for result, expected in zip(results, [1, 1, 1, 1, 1, 1.5, 1.5, 1], strict=True):
            assert (result == expected).all()
            scribble(result)
    assert (fed == 1).all()


def test_a_constant_does_not_follow_its_array(graph):
    array = np.ones(LARGE)
    constant = graph.constant(array)
    scribble(array)
    assert (millstream.Session(graph).run(constant) == 1).all()


def keep_in_area(g, x):
    area = g.staging_area("area", ["float32"])
    return area.put(x), area.peek(0)[0]


def keep_in_map(g, x):
    area = g.map_staging_area("map", ["float32"])
    return area.put(1, x), area.peek(1)[0]


def keep_in_queue(g, x):
    queue = g.queue("queue", [("float32", [LARGE])])
    return queue.enqueue_many([x, x]), queue.dequeue()[0]


def keep_in_variable(g, x):
    variable = g.variable("variable", np.zeros(LARGE, np.float32))
    return variable.assign(x), variable.read()


def keep_in_barrier(g, x):
    barrier = g.barrier("barrier", [("float32", [LARGE // 2])])
    return barrier.insert_many(0, ["a", "b"], x.reshape([2, -1])), barrier.take_many(1)[2]


def keep_in_dataset(g, x):
    iterator = g.single(x).repeat().iterator("iterator")
    return iterator.initializer, iterator.get()[0]


def keep_in_capture(g, x):
    iterator = g.range(2).map(lambda _: x).iterator("iterator")
    return iterator.initializer, iterator.get()[0]


def keep_in_list(g, x):
    area = g.staging_area("area", ["variant"])
    rows = g.op("TensorListFromTensor", x.reshape([1, -1]), [-1])
    row = g.op("TensorListGetItem", area.peek(0)[0], 0, [-1], element_dtype="float32")
    return area.put(rows), row


@pytest.mark.parametrize("keep", [v for k, v in list(globals().items()) if k.startswith("keep_")])
def test_what_a_step_keeps_is_safe_from_fed_and_fetched_arrays(graph, keep):
    put, get = keep(graph, graph.placeholder("x", shape=[LARGE]))
    session = millstream.Session(graph)
    fed = np.ones(LARGE, np.float32)
    scribble(fed, *session.run(["x"], {"x": fed}, targets=put))
    for _ in range(2):
        result = session.run(get)
        assert (result == 1).all()
        scribble(result)


def test_what_the_host_puts_is_safe_from_its_array(graph):
    graph.variable("variable", 0.0)
    variable = millstream.Session(graph).variable("variable")
    area, queue = millstream.StagingArea(), millstream.Queue(["float32"])
    array = np.ones(LARGE, np.float32)
    area.put(array)
    queue.enqueue(array)
    variable.assign(array)
    scribble(array, area.peek()[0])
    assert (np.array([area.take()[0], queue.dequeue()[0], variable.read()]) == 1).all()


def test_a_started_step_has_its_own_feeds(graph):
    y = graph.placeholder("x") + 0
    fed = np.ones(LARGE, np.float32)
    step = millstream.Session(graph, schedule_seed=1).prepare(y, "x").start(fed)
    scribble(fed)
    assert (step.result() == 1).all()


def test_a_handle_can_be_fetched_and_fed(graph):
    queue = graph.queue("queue", ["int32"])
    size = graph.op("QueueSizeV2", graph.placeholder("which", "resource"))
    session = millstream.Session(graph)
    session.queue(queue).enqueue(1)
    assert session.run(size, {"which": session.run(queue.handle)}) == 1
