"""Cases for control flow and resources. A step leaves each container as it found it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from bench.breadth.draw import Case, Draw, Tensor

v1, raw, Dataset = tf.compat.v1, tf.raw_ops, tf.data.Dataset


def after(first: Any, then: Callable[[], Any]) -> Any:
    with tf.control_dependencies(tf.nest.flatten(first)):
        return then()


def repeat(d: Draw, count: int, body: Callable[[Tensor, Any], Any], start: Any) -> Any:
    """A loop of `state = body(i, state)`."""
    limit = d.of(count, np.int32)
    return tf.while_loop(lambda i, _: i < limit, lambda i, x: (i + 1, body(i, x)), (0, start))[1]


def version_1(case: Case) -> Case:
    """Builds loops of Switch and Merge nodes, and TensorArray resources in place of lists."""

    def build(d: Draw, n: int) -> Any:
        v1.disable_control_flow_v2()
        try:
            return case(d, n)
        finally:
            v1.enable_control_flow_v2()

    return build


def loop(d: Draw, n: int) -> Tensor:
    return repeat(d, n, lambda _, x: x * 0.5 + 1, d(8))


def branches(d: Draw, n: int) -> Tensor:
    return repeat(d, n, lambda i, x: tf.cond(i % 3 > 0, lambda: x + 1, lambda: -x), d(8))


def sequence_in_loop(d: Draw, n: int) -> Tensor:
    return tf.map_fn(tf.square, d(n, 64))


def sequence_at_once(d: Draw, n: int) -> Tensor:
    return tf.TensorArray(tf.float32, n).unstack(d(n, n)).gather(d.distinct(n, dtype=np.int32))


def update(apply: Callable[[Any, Tensor], Any], resource: bool = True) -> Case:
    def build(d: Draw, n: int) -> Tensor:
        variable = d.variable(d.rng.random((n, n), np.float32), resource)
        return after(apply(variable, d(n, n)), lambda: variable.read_value()[-1, -1])

    return build


def adam(d: Draw, n: int) -> Tensor:
    w, m, v = [d.variable(d.rng.random((n, n), np.float32)) for _ in range(3)]
    rates = dict(beta1_power=0.9, beta2_power=0.99, lr=1e-3, beta1=0.9, beta2=0.99, epsilon=1e-7)
    step = raw.ResourceApplyAdam(var=w.handle, m=m.handle, v=v.handle, grad=d(n, n), **rates)
    return after(step, lambda: w.read_value()[-1, -1])


def locked(d: Draw, n: int) -> Tensor:
    section, total = tf.CriticalSection(), d.variable(np.zeros((), np.int32))
    return repeat(d, n, lambda _, x: section.execute(lambda: total.assign_add(x) % 7), 1)


def restore(d: Draw, n: int) -> Tensor:
    prefix = str(d.folder / "checkpoint")
    slices = {"prefix": prefix, "tensor_names": ["w"], "shape_and_slices": [""]}
    with tf.Graph().as_default(), v1.Session() as session:
        session.run(raw.SaveV2(tensors=[d.rng.random((n, n), np.float32)], **slices))
    return raw.RestoreV2(dtypes=[tf.float32], **slices)


def batches(make_queue: Callable[..., Any], width: int) -> Case:
    def build(d: Draw, n: int) -> Tensor:
        queue = make_queue(dtypes=[tf.float32], shapes=[[width]], capacity=n)
        rows = after(queue.enqueue_many([d(n, width)]), lambda: queue.dequeue_many(n))
        return tf.reduce_max(rows, 0)  # The same in any order.

    return build


def singles(d: Draw, n: int) -> Tensor:
    queue = tf.queue.FIFOQueue(n, [tf.float32], [[8]])
    filled = repeat(d, n, lambda _, x: after(queue.enqueue([x]), lambda: x + 1), d(8))
    return after(filled, lambda: queue.dequeue_many(n))


def priorities(d: Draw, n: int) -> Tensor:
    queue = tf.queue.PriorityQueue(n, [tf.float32], [[8]])
    filled = queue.enqueue_many([d.distinct(n, dtype=np.int64), d(n, 8)])
    return after(filled, lambda: queue.dequeue_many(n))


def barrier(d: Draw, n: int) -> Tensor:
    handle = raw.Barrier(component_types=[tf.float32] * 2, shapes=[[64]] * 2)
    keys = d.of([b"key %d" % i for i in range(n)], object)
    inserts = [
        raw.BarrierInsertMany(handle=handle, keys=keys, values=d(n, 64), component_index=i)
        for i in range(2)
    ]
    take = {"handle": handle, "num_elements": n, "component_types": [tf.float32] * 2}
    values = after(inserts, lambda: raw.BarrierTakeMany(**take).values)
    return tf.reduce_max(values[0] + values[1], 0)  # The same in any order.


def staged(put: Callable[..., Any], take: Callable[..., Any]) -> Case:
    """Puts n elements by their number, then takes them."""

    def build(d: Draw, n: int) -> Tensor:
        x = d(64)
        filled = repeat(d, n, lambda i, _: after(put(i, x), lambda: i + 0), 0)
        return after(filled, lambda: repeat(d, n, lambda i, total: total + take(i), x))

    return build


def map_staged(prefix: str) -> Case:
    def at(i: Tensor) -> dict[str, Any]:
        return dict(key=tf.cast(i, tf.int64), indices=[0], dtypes=[tf.float32], shared_name="map")

    return staged(
        lambda i, x: getattr(raw, f"{prefix}MapStage")(values=[x], **at(i)),
        lambda i: tf.reshape(getattr(raw, f"{prefix}MapUnstage")(**at(i))[0], [64]),
    )


def pipeline(make: Callable[[Draw, int], Any]) -> Case:
    """A step takes n elements as a batch."""

    def build(d: Draw, n: int) -> Tensor:
        iterator = v1.data.make_initializable_iterator(make(d, n).repeat().batch(n))
        d.setup.append(iterator.initializer)
        return iterator.get_next()

    return build


def rows(d: Draw, n: int, width: int = 16) -> Any:
    return Dataset.from_tensor_slices(d(4 * n, width))


def text_lines(d: Draw, n: int) -> Any:
    (d.folder / "lines").write_bytes(b"\n".join(d.words(16 * n)))
    return tf.data.TextLineDataset(str(d.folder / "lines"))


def records(d: Draw, n: int) -> Any:
    with tf.io.TFRecordWriter(str(d.folder / "records")) as writer:
        for _ in range(4 * n):
            writer.write(d.rng.bytes(1000))
    return tf.data.TFRecordDataset(str(d.folder / "records"))


def shards(d: Draw, n: int) -> Tensor:
    from tensorflow.python.data.ops.multi_device_iterator_ops import MultiDeviceIterator

    iterator = MultiDeviceIterator(rows(d, n).repeat().batch(n), ["/cpu:0"])
    d.setup.append(iterator.initializer)
    return iterator.get_next()


PIPELINES: dict[str, Callable[[Draw, int], Any]] = {
    "range": lambda d, n: Dataset.range(4 * n),
    "rows": rows,
    "wide rows": lambda d, n: rows(d, n, width=n),
    "map": lambda d, n: rows(d, n).map(lambda x: x * 2 + 1),
    "parallel map": lambda d, n: rows(d, n).map(lambda x: x * 2 + 1, num_parallel_calls=4),
    "filter": lambda d, n: Dataset.range(4 * n).filter(lambda i: i % 2 > 0),
    "shuffle": lambda d, n: rows(d, n).shuffle(n, seed=1),
    "prefetch": lambda d, n: rows(d, n).prefetch(8),
    "zip": lambda d, n: Dataset.zip(rows(d, n), rows(d, n)),
    "cache": lambda d, n: rows(d, n).cache(),
    "unbatch": lambda d, n: rows(d, n).batch(4).unbatch(),
    "padded batch": lambda d, n: Dataset.range(4).map(tf.range).padded_batch(4, [None]),
    "flat map": lambda d, n: Dataset.range(8).flat_map(Dataset.range),
    "interleave": lambda d, n: Dataset.range(32).interleave(Dataset.range, 4),
    "scan": lambda d, n: Dataset.range(n).scan(np.int64(0), lambda a, x: (a + x, a)),
    "text lines": text_lines,
    "records": records,
}

CASES: dict[str, Case] = {
    "control/While": loop,
    "control/If": branches,
    "control/v1 loop": version_1(loop),
    "control/v1 cond": version_1(branches),
    "control/call": lambda d, n: tf.function(tf.negative, autograph=False)(d(n, n)),
    "list/in a loop": sequence_in_loop,
    "list/at once": sequence_at_once,
    "tensor array/in a loop": version_1(sequence_in_loop),
    "tensor array/at once": version_1(sequence_at_once),
    "variable/read": lambda d, n: d(n, n),
    "variable/gather": lambda d, n: d.variable(d.rng.random((n, 32))).sparse_read(d.ints(n, 8 * n)),
    "variable/assign": update(lambda w, x: w.assign(-x)),
    "variable/add": update(lambda w, x: w.assign_add(x)),
    "variable/v1 assign": update(lambda w, x: w.assign(x), resource=False),
    "variable/v1 add": update(lambda w, x: w.assign_add(x), resource=False),
    "variable/descent": update(
        lambda w, x: raw.ResourceApplyGradientDescent(var=w.handle, alpha=0.1, delta=x)
    ),
    "variable/Adam": adam,
    "variable/restore": restore,
    "mutex/critical section": locked,
    "queue/singles": singles,
    "queue/narrow batches": batches(tf.queue.FIFOQueue, 4),
    "queue/wide batches": batches(tf.queue.FIFOQueue, 1024),
    "queue/padding": batches(tf.queue.PaddingFIFOQueue, 64),
    "queue/shuffle": batches(lambda **a: tf.queue.RandomShuffleQueue(min_after_dequeue=0, **a), 64),
    "queue/priority": priorities,
    "barrier/insert and take": barrier,
    "staging/area": staged(
        lambda _, x: raw.Stage(values=[x], shared_name="area"),
        lambda _: tf.reshape(raw.Unstage(dtypes=[tf.float32], shared_name="area")[0], [64]),
    ),
    "staging/map": map_staged(""),
    "staging/ordered map": map_staged("Ordered"),
    **{f"dataset/{name}": pipeline(make) for name, make in PIPELINES.items()},
    "dataset/reduce": lambda d, n: Dataset.range(n).reduce(np.int64(0), lambda a, x: a + x),
    "dataset/multi-device": shards,
}
