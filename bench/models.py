"""Times real models from Python, beside TensorFlow on its defaults.

PYTHONPATH=build/python python -m bench.models [FOLDER]

Each FOLDER/NAME/case.json gives a `model` (a path), its `init` targets, its `feeds` (names and .npy
files) and its `fetches`. With `signature` and `tags`, the names are the signature's keys. Keras
exports are timed too, on batches of 1 and 16.
"""

import argparse
import contextlib
import dataclasses
import itertools
import json
import pathlib
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

from bench.side_by_side import PEER, Step, compare  # isort: skip  # It sets TensorFlow's log level.

import millstream
import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf.config_pb2 import CallableOptions

from bench import keras_models
from bench.rows import Row

GOAL = 3  # For the geometric mean over the models that take TensorFlow longer than this:
LEAST_MICROSECONDS = 200
ROUND_SECONDS = 0.04

v1 = tf.compat.v1


@dataclasses.dataclass(frozen=True)
class Model:
    name: str
    path: pathlib.Path
    feeds: dict[str, np.ndarray]
    fetches: Sequence[str]
    init: Sequence[str] = ()
    signature: str | None = None
    tags: Sequence[str] = ()
    refill: bool = False  # A step empties the queues that `init` fills, so each needs both.


def load(session: Any, model: Model) -> tuple[list[str], list[str]]:
    """Loads the model into TensorFlow, and returns the tensors to feed and to fetch."""
    if model.signature is not None:
        loaded = v1.saved_model.load(session, model.tags, str(model.path), clear_devices=True)
        signature = loaded.signature_def[model.signature]
        feeds = [signature.inputs[key].name for key in model.feeds]
        return feeds, [signature.outputs[key].name for key in model.fetches]
    if model.path.suffix == ".pbtxt":
        graph_def = text_format.Parse(model.path.read_text(), v1.GraphDef())
    else:
        graph_def = v1.GraphDef.FromString(model.path.read_bytes())
    tf.import_graph_def(graph_def, name="")
    return list(model.feeds), list(model.fetches)


def with_init(model: Model, init: Sequence[Step], step: Step) -> Step:
    if model.refill:
        return lambda: [each() for each in (*init, step)][-1]
    for each in init:
        each()
    return step


def measure(model: Model) -> Row:
    config = v1.ConfigProto(allow_soft_placement=True)
    with tf.Graph().as_default(), v1.Session(config=config) as theirs:
        feeds, fetches = load(theirs, model)

        def start_ours() -> Step:
            ours = millstream.Session(model.path, tags=model.tags)
            init = [ours.prepare(targets=name) for name in model.init]
            step = ours.prepare(fetches, feeds)
            return with_init(model, init, lambda: step(*model.feeds.values()))

        # make_callable() does not help once there are feeds. This is what Keras called instead.
        step = theirs._make_callable_from_options(CallableOptions(feed=feeds, fetch=fetches))
        init = [theirs.make_callable(theirs.graph.as_graph_element(name)) for name in model.init]
        their_step = with_init(model, init, lambda: step(*model.feeds.values()))
        row = compare(model.name, start_ours, their_step, ROUND_SECONDS)
        step = None  # It must not outlive its session.
        return row


def cases_in(folder: pathlib.Path) -> Iterator[Model]:
    for file in sorted(folder.glob("*/case.json")):
        case = json.loads(file.read_text())
        yield Model(
            file.parent.name,
            file.parent / case["model"],
            {name: np.load(file.parent / path) for name, path in case["feeds"].items()},
            list(case["fetches"]),
            case["init"],
            case.get("signature"),
            case.get("tags", ()),
            refill=any("Dequeue" in op for op in case.get("ops", ())),
        )


def keras_exports(seed: int) -> Iterator[Model]:
    rng = np.random.default_rng(seed)
    for name, (_, draw) in keras_models.MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder)
            with contextlib.redirect_stdout(sys.stderr):
                keras_models.export(name, path, seed)
            for batch in (1, 16):
                x = draw(rng, batch)
                feeds = {"x": x.astype(np.int32 if x.dtype.kind == "i" else np.float32)}
                label = f"Keras {name}, batch of {batch}"
                yield Model(label, path, feeds, ["output_0"], (), "serving_default", ["serve"])


def geometric_mean(rows: Sequence[Row]) -> Row:
    ours = [row.ours for row in rows if row.ours is not None]
    return Row(
        f"Geometric mean of the {len(rows)} that take TensorFlow over {LEAST_MICROSECONDS} µs",
        statistics.geometric_mean(ours) if len(ours) == len(rows) else None,
        statistics.geometric_mean(row.theirs for row in rows),
        PEER,
        GOAL,
        agrees=all(row.agrees for row in rows),
    )


def main() -> None:
    parser = argparse.ArgumentParser("bench.models", description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=pathlib.Path, help="holds NAME/case.json")
    parser.add_argument("--seed", type=int, default=1, help="changes the Keras weights and inputs")
    args = parser.parse_args()
    cases = list(cases_in(args.folder)) if args.folder else []
    if args.folder and not cases:
        parser.error(f"there is no {args.folder}/NAME/case.json")
    rows = []
    for model in itertools.chain(cases, keras_exports(args.seed)):
        rows.append(measure(model))
        rows[-1].print()
    if slow := [row for row in rows if row.theirs > LEAST_MICROSECONDS]:
        geometric_mean(slow).print()


if __name__ == "__main__":
    main()
