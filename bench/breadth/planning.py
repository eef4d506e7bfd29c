"""Graphs of n to 2n nodes. What is timed is a new session up to the end of its first step."""

import tensorflow as tf

from bench.breadth.draw import Case, Draw, Tensor


def chain(d: Draw, n: int) -> Tensor:
    x = d(4)
    for i in range(n):
        x = tf.sin(x) if i % 2 else tf.cos(x)
    return x


def fan(d: Draw, n: int) -> Tensor:
    x = d(4)
    return tf.stack([x * float(i) for i in range(n // 2)])


def tangle(d: Draw, n: int) -> Tensor:
    values = [d(4), d(4)]
    for i in range(n):
        combine = tf.maximum if i % 2 else tf.minimum
        values.append(combine(values[-1], values[d.rng.integers(len(values))]))
    return values[-1]


def layers(d: Draw, n: int) -> Tensor:
    x = d(1, 8)
    for _ in range(n // 4):
        x = tf.tanh(x @ (d.rng.random((8, 8), "f4") / 8) + d.rng.random(8, "f4"))
    return x


CASES: dict[str, Case] = {f"planning/{f.__name__}": f for f in (chain, fan, tangle, layers)}
