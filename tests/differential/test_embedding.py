"""TensorFlow runs what the builder saves, and a C program gives the same with either library."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from harness.c_api import BUILD

C_PROGRAM = Path(__file__).parents[1] / "executor" / "c_program.c"


def output_of(*command):
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, timeout=120
    ).stdout


@pytest.mark.parametrize("name", ["graph.pb", "graph.pbtxt"])
def test_tensorflow_runs_a_built_graph(name, tmp_path):
    lines = output_of(BUILD / "tests" / "built_graph", tmp_path).splitlines()
    graph_def = tf.compat.v1.GraphDef()
    if name.endswith("txt"):
        text_format.Parse((tmp_path / name).read_text(), graph_def)
    else:
        graph_def.ParseFromString((tmp_path / name).read_bytes())
    with tf.Graph().as_default():
        tf.import_graph_def(graph_def)
    # TensorFlow knows the op, but without a kernel for it no session starts.
    graph_def.node.remove(next(node for node in graph_def.node if node.op == "WorkerHeartbeat"))
    config = tf.compat.v1.ConfigProto(device_count={"CPU": 2}, operation_timeout_in_ms=20_000)
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        tf.import_graph_def(graph_def, name="")
        session.run("init")
        assert len(lines) > 50
        for nodes, ours in map(json.loads, lines):
            if not ours:
                session.run(nodes)
                continue
            theirs = session.run([node if ":" in node else f"{node}:0" for node in nodes])
            for node, mine, expected in zip(nodes, ours, map(np.asarray, theirs), strict=True):
                assert np.shape(mine) == expected.shape, node
                if expected.dtype.kind == "f":
                    np.testing.assert_allclose(mine, expected, rtol=1e-5, err_msg=node)
                else:
                    plain = expected.astype(str) if expected.dtype.kind in "OS" else expected
                    assert mine == plain.tolist(), node


def test_the_c_program_gives_the_same_with_libtensorflow(tmp_path):
    class Model(tf.Module):
        def __init__(self):
            self.weights = tf.Variable([[1.0, 2.0], [3.0, 4.0]])

        @tf.function(input_signature=[tf.TensorSpec([None, 2])])
        def __call__(self, x):
            return x @ self.weights

    model = Model()
    tf.saved_model.save(model, tmp_path / "model", signatures=model.__call__)
    folder = Path(tf.__file__).parent
    libraries = [folder / "libtensorflow_cc.so.2", folder / "libtensorflow_framework.so.2"]
    if not all(library.exists() for library in libraries):
        pytest.skip("this TensorFlow has no library to link to")
    output_of(
        "cc",
        C_PROGRAM,
        f"-I{BUILD / 'include'}",
        *libraries,
        f"-Wl,-rpath,{folder},--allow-shlib-undefined",
        f"-o{tmp_path / 'theirs'}",
    )
    theirs = output_of(tmp_path / "theirs", tmp_path / "model")
    assert theirs.startswith(C_PROGRAM.with_suffix(".txt").read_text())
    assert output_of(BUILD / "tests" / "c_program", tmp_path / "model") == theirs
