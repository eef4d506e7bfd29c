"""The Python package with TensorFlow's objects, and in one process with it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

millstream = pytest.importorskip("millstream", reason="the Python package has not been built")


def test_a_graph_and_its_graph_def():
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [2])
        bias = tf.compat.v1.Variable([1.0, 2.0])
        old_style = tf.compat.v1.Variable(3.0, use_resource=False, name="old")
        queue = tf.queue.FIFOQueue(2, tf.float32)
        y = tf.nn.softmax(x + bias) * old_style + queue.dequeue()
        init = tf.compat.v1.global_variables_initializer()
    for model in (graph, graph.as_graph_def()):
        session = millstream.Session(model)
        session.run(targets=init)
        session.variable(bias).assign([0, 0])
        session.queue(queue.queue_ref).enqueue(1)
        assert session.variable("old").read() == 3
        assert_allclose(session.run(y, {x: tf.constant([5.0, 5.0])}), [2.5, 2.5])


def test_a_function_brings_what_it_captures():
    first, second = tf.Variable([1.0, 2.0]), tf.Variable(3, dtype=tf.bfloat16)
    table, words = tf.range(1000) * 2, tf.constant([["a\0", "é"]])

    @tf.function
    def function(x, index):
        first.assign_add(x)  # No output depends on it.
        return {"b": x * tf.cast(second, tf.float32), "a": table[index], "c": words + "!"}

    concrete = function.get_concrete_function(tf.TensorSpec([2]), tf.TensorSpec([], tf.int32))
    session = millstream.Session(concrete)
    ours = session.signature()(x=[1, 1], index=600)
    theirs = concrete(tf.ones(2), tf.constant(600))
    assert ours.keys() == theirs.keys()
    for key in ours:
        assert_array_equal(ours[key], theirs[key].numpy())
    first.assign([0, 0])
    assert session.variable("Variable").read().tolist() == [2, 3]


def test_a_keras_model_as_a_function_and_as_a_saved_model(tmp_path):
    layers = tf.keras.layers
    model = tf.keras.Sequential([layers.Input([3]), layers.Dense(4, "tanh"), layers.Dense(2)])
    module = tf.Module()
    module.weights = [weight.value for weight in model.weights]
    module.call = tf.function(lambda rows: model(rows), [tf.TensorSpec([None, 3])])
    tf.saved_model.save(module, str(tmp_path), signatures=module.call)
    loaded = tf.saved_model.load(str(tmp_path))
    rows = np.random.default_rng(1).normal(size=(5, 3))
    for source in (
        module.call.get_concrete_function(),
        tmp_path,
        loaded.signatures["serving_default"],
    ):
        result = millstream.Session(source).signature()(rows=rows)["output_0"]
        assert_allclose(result, model(rows), atol=1e-5)


def test_what_cannot_be_taken_is_refused():
    queue = tf.queue.FIFOQueue(1, tf.int32)
    function = tf.function(lambda: queue.size())
    with pytest.raises(millstream.InvalidArgumentError, match="get_concrete_function"):
        millstream.Session(function)
    with pytest.raises(millstream.UnimplementedError, match="captures a resource"):
        millstream.Session(function.get_concrete_function())


def test_tensorflow_runs_a_built_graph():
    graph = millstream.Graph()
    (graph.placeholder("x", tf.float64, tf.TensorShape([None])).square() + 1).named("y")
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(graph.serialize()), name="")
        assert session.run("y:0", {"x:0": [3]}) == [10]


@pytest.mark.parametrize("first", ["millstream", "tensorflow"])
def test_either_may_be_imported_first(first):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    (example,) = re.findall(r"```python\n(import tensorflow.*?)```", page, re.DOTALL)
    script = f"""
import sys, {first}
assert ("tensorflow" in sys.modules) != ("millstream" in sys.modules)
{example}
product = tf.function(lambda x: x @ x).get_concrete_function(tf.TensorSpec([512, 512]))
ones = tf.ones([512, 512])  # Large enough for each library's pool and oneDNN.
assert (millstream.Session(product).signature()(x=ones)["output_0"] == product(ones).numpy()).all()
"""
    environment = {**os.environ, "PYTHONPATH": str(Path(millstream.__file__).parents[1])}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == "[3. 6.]\n"
