import operator

import millstream
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def evaluate(graph, fetches, feeds=None):
    return millstream.Session(graph).run(fetches, feeds)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "floordiv", "mod", "lt", "le", "gt", "ge", "eq", "ne"]
)
@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_operators_mean_what_they_do_in_numpy(graph, name, dtype):
    apply, array = getattr(operator, name), np.array([-7, 2, 3], dtype)
    x = graph.placeholder("x", dtype)
    results = evaluate(graph, [apply(x, 2), apply(2, x), apply(array[::-1], x)], {x: array})
    expected = [apply(array, 2), apply(2, array), apply(array[::-1], array)]
    for result, wanted in zip(results, expected, strict=True):
        assert_array_equal(result, wanted, strict=True)


def test_a_dense_layer(graph):
    weights, rows = np.float32([[1, -2], [3, 4]]), np.float32([[1, 2], [-3, 1]])
    x = graph.placeholder("x", np.float32, [None, 2])
    y = ((x @ weights + [0.5, 1]).relu() ** 2 / 2).sum(axis=1).named("y")
    assert (y.name, y.dtype, y.shape) == ("y", "float32", (None,))
    expected = (np.maximum(rows @ weights + [0.5, 1], 0) ** 2 / 2).sum(axis=1)
    assert_allclose(evaluate(graph, "y", {x: rows}), expected)


def test_arrays_and_generic_ops(graph):
    x = graph.constant([[1, 2], [3, 4]])
    low, high = graph.op("Split", 1, x, num_split=np.int32(2)).outputs
    fetches = [
        graph.concat(high, low, axis=1),
        graph.stack(x[0], -x[1]).transpose(),
        ((x > 1) & ~(x == 4)).select(x, 0).cast(float),
        graph.op("Cast", x.reshape([x[0][1], -1]), DstT=np.uint8),
    ]
    results = [result.tolist() for result in evaluate(graph, fetches)]
    assert results == [[[2, 1], [4, 3]], [[1, -3], [2, -4]], [[0, 2], [3, 0]], [[1, 2], [3, 4]]]


@pytest.mark.parametrize(
    ("build", "kind", "cause"),
    [
        (lambda g, x: x + g.constant(1.5), millstream.InvalidArgumentError, "float32"),
        (lambda g, x: x + 0.5, millstream.InvalidArgumentError, "does not fit"),
        (lambda g, x: x / 2, millstream.InvalidArgumentError, "use //"),
        (lambda g, x: g.placeholder("x"), millstream.Error, '"x"'),
        (lambda g, x: g.placeholder("y", "float"), millstream.InvalidArgumentError, "not a dtype"),
        (lambda g, x: g.op("Nope", x), millstream.Error, "Nope"),
        (lambda g, x: g.cond(x > 0, lambda: 1 // 0, lambda: x), ZeroDivisionError, "zero"),
        (lambda g, x: g.concat([1], [2]), millstream.InvalidArgumentError, "Value"),
        (lambda g, x: bool(x), TypeError, "cond"),
        (lambda g, x: list(x), TypeError, "not iterable"),
    ],
)
def test_a_wrong_call_raises_at_once_and_spoils_nothing(graph, build, kind, cause):
    x = graph.placeholder("x", "int32")
    with pytest.raises(kind, match=cause):
        build(graph, x)
    assert evaluate(graph, x + 1, {x: 1}) == 2


def test_control_flow_and_scopes(graph):
    n = graph.placeholder("n", "int32", [])
    with graph.scope("collatz"), graph.device("/cpu:0"):
        _, steps = graph.while_loop(
            lambda n, steps: n != 1,
            lambda n, steps: (graph.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1),
            n,
            0,
        )
    assert steps.name.startswith("collatz/") and not (n + 1).name.startswith("collatz/")
    assert evaluate(graph, steps, {n: 27}) == 111


def test_a_variable_is_read_anew_after_control_edges(graph):
    count = graph.variable("count", 1)
    with graph.after(graph.group(count.assign_add(2))):
        after = count * 10
    assert evaluate(graph, after) == 30


def test_a_session_takes_what_its_graph_has_gained(graph):
    first = graph.variable("first", 1)
    session = millstream.Session(graph)
    session.variable("first").assign(5)
    total = first + graph.variable("second", 2)
    session.extend(graph)
    assert session.run(total) == 7


def test_datasets(graph):
    rows = graph.rows([1, 2, 3, 4], ["a", "b", "c", "d"]).filter(lambda n, _: n != 2).skip(1)
    batch = rows.zip(graph.range(10, 0, -1)).repeat(2).batch(3).iterator("rows").get()
    assert [a.tolist() for a in evaluate(graph, batch)] == [
        [3, 4, 3],
        [b"c", b"d", b"c"],
        [10, 9, 10],
    ]


@pytest.mark.parametrize("name", ["graph.pb", "graph.pbtxt"])
def test_a_saved_graph_loads(graph, tmp_path, name):
    (graph.placeholder("x") * 3).named("y")
    graph.save(tmp_path / name)
    assert millstream.Session(tmp_path / name).run("y", {"x": 2}) == 6
