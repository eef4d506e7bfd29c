"""Cases for ops that compute."""

from typing import Any

import numpy as np
import tensorflow as tf

from bench.breadth.draw import Case, Draw, Tensor

raw = tf.raw_ops
BFLOAT16 = tf.bfloat16.as_numpy_dtype


def unary(op: str, dtype: Any = np.float32) -> Case:
    return lambda d, n: getattr(raw, op)(x=d.positive(n, n, dtype=dtype))


def activation(op: str) -> Case:
    return lambda d, n: getattr(raw, op)(features=d(n, n))


def binary(op: str, dtype: Any = np.float32) -> Case:
    def operand(d: Draw, n: int) -> Tensor:
        if np.issubdtype(dtype, np.integer):
            return d.ints(9, n, n, dtype=dtype, low=1)
        draw = d.complex if np.issubdtype(dtype, np.complexfloating) else d.positive
        return draw(n, n, dtype=dtype)

    return lambda d, n: getattr(raw, op)(x=operand(d, n), y=operand(d, n))


def cast(source: Any, target: Any) -> Case:
    return lambda d, n: tf.cast(d.ints(100, n, n, dtype=source), target)


def image(d: Draw, n: int, channels: int) -> Tensor:
    return d(2, 4 + n // 16, 4 + n // 16, channels)


def batch_norm(d: Draw, n: int, training: bool) -> Tensor:
    moments = (None, None) if training else (d(64), d.positive(64))
    normalize = tf.compat.v1.nn.fused_batch_norm
    return normalize(image(d, n, 64), d(64), d(64), *moments, is_training=training)[0]


def name(dtype: Any) -> str:
    return str(np.dtype(dtype))


UNARY = "Abs Cos Erf Erfc Exp Expm1 Floor IsFinite Log Log1p Reciprocal Round Rsqrt Sigmoid Sign"
BINARY = {
    np.float32: "AddV2 Atan2 DivNoNan FloorDiv FloorMod Less Maximum Mod Pow RealDiv",
    np.float64: "AddV2 Pow RealDiv",
    np.float16: "AddV2 Less",
    BFLOAT16: "Mul",
    np.int32: "AddV2 Equal FloorDiv FloorMod Pow",
    np.int64: "FloorMod Less Maximum Mul",
    np.uint8: "AddV2 FloorDiv Greater Maximum",
    np.int16: "Mul",
    np.complex64: "AddV2 Mul RealDiv",
    np.complex128: "Mul RealDiv",
}
CASTS = [
    *[(np.float32, to) for to in (bool, np.uint8, np.int32, np.int64, np.float64, np.complex64)],
    *[(source, np.float32) for source in (bool, np.uint8, np.int32, np.int64, np.float64)],
    *[(np.float32, np.float16), (np.float16, np.float32), (np.float32, BFLOAT16)],
    *[(BFLOAT16, np.float32), (np.int32, np.int64), (np.int64, np.int32), (bool, np.int32)],
]

CASES: dict[str, Case] = {
    **{f"unary/{op}": unary(op) for op in [*UNARY.split(), "Sin", "Sqrt", "Tan", "Tanh"]},
    **{f"unary/{op} float64": unary(op, np.float64) for op in ("Exp", "Log", "Sin", "Tanh")},
    **{f"unary/{op}": activation(op) for op in ("Elu", "Relu", "Selu", "Softplus", "Softsign")},
    "unary/Tanh float16": unary("Tanh", np.float16),
    "unary/CheckNumerics": lambda d, n: tf.debugging.check_numerics(d(n, n), "x")[-1],
    **{
        f"binary/{op} {name(dtype)}": binary(op, dtype)
        for dtype, ops in BINARY.items()
        for op in ops.split()
    },
    "binary/LogicalAnd": lambda d, n: d.bools(n, n) & d.bools(n, n),
    "binary/AddN": lambda d, n: tf.add_n([d(n, n) for _ in range(4)]),
    "binary/ClipByValue": lambda d, n: raw.ClipByValue(
        t=d(n, n), clip_value_min=-0.5, clip_value_max=0.5
    ),
    "broadcast/scalar": lambda d, n: d(n, n) * d(),
    "broadcast/row": lambda d, n: d(n, n) - d(n),
    "broadcast/column": lambda d, n: d(n, n) - d(n, 1),
    "broadcast/outer": lambda d, n: d(n, 1) * d(n),
    "broadcast/short row": lambda d, n: d(n * n // 4, 3) - d(3),
    "broadcast/short column": lambda d, n: d(n * n // 4, 3) * d(n * n // 4, 1),
    "broadcast/middle": lambda d, n: d(n // 4, 1, 4) - d(1, n, 4),
    "broadcast/BiasAdd": lambda d, n: tf.nn.bias_add(image(d, n, 64), d(64)),
    "select/elements": lambda d, n: tf.where(d.bools(n, n), d(n, n), d(n, n)),
    "select/scalars": lambda d, n: tf.where(d.bools(n, n), d(), d()),
    "select/rows": lambda d, n: raw.Select(condition=d.bools(n), x=d(n, n), y=d(n, n)),
    "select/broadcast": lambda d, n: tf.where(d.bools(n), d(n, n), d(n, 1)),
    **{f"cast/{name(a)} to {name(b)}": cast(a, b) for a, b in CASTS},
    "complex/Complex": lambda d, n: tf.complex(d(n, n), d(n, n)),
    "complex/ComplexAbs": lambda d, n: tf.abs(d.complex(n, n)),
    "complex/Angle": lambda d, n: tf.math.angle(d.complex(n, n)),
    "complex/Real": lambda d, n: tf.math.real(d.complex(n, n)),
    "complex/Conj": lambda d, n: tf.math.conj(d.complex(n, n)),
    "complex/Exp": lambda d, n: tf.exp(d.complex(n, n // 4)),
    "reduce/all": lambda d, n: tf.reduce_sum(d.positive(n, n)),
    "reduce/inner": lambda d, n: tf.reduce_sum(d(n, n), 1),
    "reduce/outer": lambda d, n: tf.reduce_sum(d(n, n), 0),
    "reduce/short inner": lambda d, n: tf.reduce_sum(d(n * n // 4, 3), 1),
    "reduce/long outer": lambda d, n: tf.reduce_mean(d.positive(n * n // 4, 3), 0),
    "reduce/middle": lambda d, n: tf.reduce_mean(d(n // 4, 64, 64), 1),
    "reduce/both ends": lambda d, n: tf.reduce_sum(d(n // 4, 64, 64), [0, 2]),
    "reduce/Max inner": lambda d, n: tf.reduce_max(d(n, n), 1),
    "reduce/Min outer": lambda d, n: tf.reduce_min(d(n, n), 0),
    "reduce/Prod": lambda d, n: tf.reduce_prod(d.positive(n * n // 16, 16), 1),
    "reduce/Any": lambda d, n: tf.reduce_any(d.bools(n * n // 16, 16), 1),
    "reduce/All": lambda d, n: tf.reduce_all(d.of(np.ones((n, n), bool))),
    "reduce/int32": lambda d, n: tf.reduce_sum(d.ints(9, n, n), 1),
    "reduce/int64 Max": lambda d, n: tf.reduce_max(d.ints(n, n, n, dtype=np.int64), 0),
    "reduce/float64": lambda d, n: tf.reduce_sum(d(n, n, dtype=np.float64), 1),
    "reduce/float16": lambda d, n: tf.reduce_max(d(n, n, dtype=np.float16), 1),
    "reduce/BiasAddGrad": lambda d, n: raw.BiasAddGrad(out_backprop=d(n, n)),
    "axis/ArgMax inner": lambda d, n: tf.argmax(d(n, n), 1),
    "axis/ArgMax outer": lambda d, n: tf.argmax(d(n, n), 0),
    "axis/ArgMax short": lambda d, n: tf.argmax(d(n * n // 8, 10), 1),
    "axis/Cumsum inner": lambda d, n: tf.cumsum(d(n, n), 1),
    "axis/Cumsum outer": lambda d, n: tf.cumsum(d(n, n), 0),
    "axis/Cumsum vector": lambda d, n: tf.cumsum(d.ints(9, n * n)),
    "axis/top 1": lambda d, n: tf.math.top_k(d.distinct(n, n), 1),
    "axis/top 4": lambda d, n: tf.math.top_k(d.distinct(n, n), 4),
    "axis/top n of vector": lambda d, n: tf.math.top_k(d.distinct(n * n), n),
    "axis/sort rows": lambda d, n: tf.math.top_k(d.distinct(n // 4, n), n),
    "axis/sort vector": lambda d, n: tf.math.top_k(d.distinct(64 * n), 64 * n),
    "softmax/long rows": lambda d, n: tf.nn.softmax(d(n, n)),
    "softmax/short rows": lambda d, n: tf.nn.softmax(d(n * n // 8, 2)),
    "softmax/LogSoftmax": lambda d, n: tf.nn.log_softmax(d(n, n)),
    "softmax/float64": lambda d, n: tf.nn.softmax(d(n, n, dtype=np.float64)),
    "softmax/cross entropy": lambda d, n: raw.SparseSoftmaxCrossEntropyWithLogits(
        features=d(n, n), labels=d.ints(n, n)
    ),
    "product/square": lambda d, n: d(n // 2, n // 2) @ d(n // 2, n // 2),
    "product/row by matrix": lambda d, n: d(1, n) @ d(n, n),
    "product/matrix by column": lambda d, n: d(n, n) @ d(n, 1),
    "product/transposed": lambda d, n: tf.matmul(d(n, n // 4), d(n // 4, n), True, True),
    "product/small batches": lambda d, n: d(4 * n, 4, 4) @ d(4 * n, 4, 4),
    "product/batches": lambda d, n: d(8, n // 4, 64) @ d(8, 64, n // 4),
    "product/float64": lambda d, n: d(n // 4, n, dtype="f8") @ d(n, n // 4, dtype="f8"),
    "product/int32": lambda d, n: d.ints(9, n // 4, n // 4) @ d.ints(9, n // 4, n // 4),
    "product/complex64": lambda d, n: d.complex(n // 4, n // 4) @ d.complex(n // 4, n // 4),
    "product/Einsum": lambda d, n: tf.einsum("aqhd,akhd->ahqk", *[d(2, n // 4, 4, 32)] * 2),
    "window/Conv2D": lambda d, n: tf.nn.conv2d(image(d, n, 32), d(3, 3, 32, 32), 1, "SAME"),
    "window/Conv2D strided": lambda d, n: tf.nn.conv2d(image(d, n, 3), d(7, 7, 3, 64), 2, "SAME"),
    "window/Conv2D 1x1": lambda d, n: tf.nn.conv2d(image(d, n, 64), d(1, 1, 64, 64), 1, "SAME"),
    "window/transposed": lambda d, n: tf.nn.conv2d_transpose(
        image(d, n, 32), d(3, 3, 16, 32), [2, 8 + n // 16 * 2, 8 + n // 16 * 2, 16], 2
    ),
    "window/depthwise": lambda d, n: tf.nn.depthwise_conv2d(
        image(d, n, 64), d(3, 3, 64, 1), [1] * 4, "SAME"
    ),
    "window/MaxPool": lambda d, n: tf.nn.max_pool2d(image(d, n, 64), 3, 2, "SAME"),
    "window/AvgPool": lambda d, n: tf.nn.avg_pool2d(image(d, n, 64), 2, 2, "VALID"),
    "batch norm/inference": lambda d, n: batch_norm(d, n, training=False),
    "batch norm/training": lambda d, n: batch_norm(d, n, training=True),
    "random/uniform": lambda d, n: tf.random.uniform([n, n], seed=1),
    "random/normal": lambda d, n: tf.random.normal([n, n], seed=1),
    "random/truncated": lambda d, n: tf.random.truncated_normal([n, n], seed=1),
    "random/normal float64": lambda d, n: tf.random.normal([n, n // 4], dtype=tf.float64, seed=1),
}
