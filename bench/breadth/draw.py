"""Random inputs for a case."""

import pathlib
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

Tensor = Any


class Draw:
    """Each input is a variable, so that no runtime can fold it or has to copy it in."""

    def __init__(self, seed: int, folder: pathlib.Path) -> None:
        self.rng = np.random.default_rng(seed)
        self.folder = folder  # For the files that a case reads.
        self.feeds: dict[str, np.ndarray] = {}  # For the setup.
        self.setup: list[tf.Operation] = []  # These run once each, in order.

    def variable(self, value: np.ndarray, resource: bool = True) -> tf.Variable:
        feed = tf.compat.v1.placeholder(tf.as_dtype(value.dtype), value.shape)
        variable = tf.compat.v1.Variable(feed, use_resource=resource)
        self.feeds[feed.name] = value
        self.setup.append(variable.initializer)
        return variable

    def of(self, value: Any, dtype: Any = None) -> Tensor:
        return self.variable(np.asarray(value, dtype)).value()

    def __call__(self, *shape: int, dtype: Any = np.float32) -> Tensor:
        """Floats in [-1, 1)."""
        return self.of(self.rng.random(shape, np.float32) * 2 - 1, dtype)

    def positive(self, *shape: int, dtype: Any = np.float32) -> Tensor:
        return self.of(self.rng.random(shape, np.float32) + 0.5, dtype)

    def ints(self, limit: int, *shape: int, dtype: Any = np.int32, low: int = 0) -> Tensor:
        return self.of(self.rng.integers(low, limit, shape), dtype)

    def sorted_ints(self, limit: int, count: int) -> Tensor:
        return self.of(np.sort(self.rng.integers(0, limit, count)), np.int32)

    def distinct(self, *shape: int, dtype: Any = np.float32) -> Tensor:
        """0, 1, 2 and so on, shuffled."""
        return self.of(self.rng.permutation(np.prod(shape)).reshape(shape), dtype)

    def bools(self, *shape: int) -> Tensor:
        return self.of(self.rng.random(shape) < 0.5)

    def complex(self, *shape: int, dtype: Any = np.complex64) -> Tensor:
        return self.of(self.rng.normal(size=shape) + 1j * self.rng.normal(size=shape), dtype)

    def words(self, count: int) -> list[bytes]:
        """Of 1 to 36 bytes, with repeats."""
        return [b"%d" % i * (1 + i % 6) for i in self.rng.integers(0, count, count).tolist()]

    def strings(self, count: int) -> Tensor:
        return self.of(self.words(count), object)

    def sparse(self, n: int) -> tf.SparseTensor:
        """An n by n matrix with an eighth of its entries, and some empty rows."""
        present = self.rng.random((n, n)) < 0.125
        present[::3] = False
        points = np.argwhere(present)
        return tf.SparseTensor(self.of(points), self(len(points)), self.of([n, n]))

    def boxes(self, count: int) -> Tensor:
        corners = self.rng.random((count, 2)) * 0.7
        return self.of(np.hstack([corners, corners + self.rng.random((count, 2)) * 0.3]), "f4")


# Builds what one step fetches or runs. The int is a multiple of 4: 4 for the tiny input, and about
# 1,000 for the large one.
Case = Callable[[Draw, int], Any]
