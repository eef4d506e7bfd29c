"""Products, convolutions, pooling and batch norms.

TensorFlow's CPU kernels lack NCHW for most of these, so tests/ops/window_test.cc covers that.
"""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from harness import COMPLEX, FLOATS, INDEX, NUMERIC, Case, SessionPair, bfloat16, cases, check_op

PRODUCT_TYPES = [np.float32, *FLOATS, *INDEX, *COMPLEX]


def terms(r, dtype, shape):
    """Elements whose sums do not depend on the order: small integers, and NaN or infinity."""
    dtype = np.dtype(dtype)
    most = 1 if dtype.itemsize == 2 else 9  # TensorFlow may add 16-bit floats in 16 bits.
    values = r.rng.integers(-most, most, shape, endpoint=True)
    if dtype.kind == "c":
        values = values + 1j * r.rng.integers(-most, most, shape)
    values = np.array(values).astype(dtype)
    if dtype in FLOATS and values.size and r.chance(0.2):
        values.flat[r.integer(0, values.size - 1)] = r.choice(np.nan, np.inf, -np.inf)
    return values


def extent(r, most=70):
    return r.choice(0, 1, 1, *[r.integer(2, 9)] * 9, *[r.integer(10, most)] * 8)


def product(r, names, batch=(), broadcasts=False, dtypes=PRODUCT_TYPES):
    dtype, rows, depth, columns = r.dtype(dtypes), extent(r), extent(r), extent(r)
    operands, attrs = [], {}
    for name, matrix in zip(names, ([rows, depth], [depth + r.chance(0.05), columns]), strict=True):
        attrs[name] = r.chance()
        leading = r.broadcastable(batch) if broadcasts else batch
        operands.append(terms(r, dtype, [*leading, *(matrix[::-1] if attrs[name] else matrix)]))
    return [*operands, attrs]


def batch_product(r, broadcasts=True):
    batch = [r.choice(0, *range(1, 4), *range(1, 4)) for _ in range(r.integer(0, 3))]
    return product(r, ("adj_x", "adj_y"), batch, broadcasts)


def mixed_product(r):
    x, y, attrs = product(r, ("adj_x", "adj_y"), [2], True, [np.int8, np.uint8, np.float32])
    return [x, y, attrs | {"Tout": np.float32 if x.dtype == np.float32 else np.int32}]


def einsum(r):
    dtype = r.dtype(PRODUCT_TYPES)
    extents = {label: r.choice(0, *[1, 2, 3, 4] * 5) for label in "abcdE"}
    batch = r.shape(0, 2)[:2] if r.chance(0.3) else None
    operands, subscripts = [], []
    for _ in range(r.choice(1, 2, 2)):
        labels = [r.choice(*extents) for _ in range(r.integer(0, 3))]
        shape = [extents[label] for label in labels]
        if batch is not None:
            at = r.integer(0, len(labels))
            labels[at:at], shape[at:at] = ["..."], r.broadcastable(batch)
        # Summing an operand before multiplying changes what infinities give.
        operands.append(np.nan_to_num(terms(r, dtype, shape), posinf=1, neginf=1, nan=np.nan))
        subscripts.append(labels)
    used = sorted({label for labels in subscripts for label in labels})
    output = [label for label in r.rng.permutation(used) if label == "..." or r.chance(0.6)]
    if output and output[0] != "..." and r.chance(0.1):
        output.append(output[0])
    equation = ",".join(map("".join, subscripts)) + "->" + "".join(output)
    return [operands, {"equation": equation}]


def window(r, paddings=("SAME", "VALID", "EXPLICIT"), square_strides=False):
    """The extents of an image without its channels, those of a window, and the attributes."""
    taps = [r.integer(1, 4), r.integer(1, 4)]
    strides = [r.integer(1, 3)] * 2 if square_strides else [r.integer(1, 3), r.integer(1, 3)]
    attrs = {"strides": [1, *strides, 1], "padding": r.choice(*paddings)}
    if attrs["padding"] == "EXPLICIT":
        amounts = [r.integer(0, count - 1) for count in taps for _ in range(2)]
        attrs["explicit_paddings"] = [0, 0, *amounts, 0, 0]
    return [r.choice(0, *[1, 2] * 8), r.integer(1, 14), r.integer(1, 22)], taps, attrs


def finite(values):
    """For a filter: whether the padding is multiplied by it is each implementation's choice."""
    return np.where(np.isfinite(values.astype(np.float32)), values, 1).astype(values.dtype)


def convolution(r):
    dtype = r.dtype([np.float32, *FLOATS, np.int32])
    image, taps, attrs = window(r)
    groups, channels = r.choice(1, 1, 1, 2, 3), r.integer(1, 6)
    attrs["dilations"] = [1, r.choice(1, 1, 2), r.choice(1, 1, 3), 1]
    weights = finite(terms(r, dtype, [*taps, channels, groups * r.integer(1, 40)]))
    return [terms(r, dtype, [*image, groups * channels]), weights, attrs]


def depthwise(r):
    dtype, channels = r.dtype([np.float32, *FLOATS]), r.integer(1, 40)
    image, taps, attrs = window(r, square_strides=True)
    weights = finite(terms(r, dtype, [*taps, channels, r.choice(1, 1, 2, 7)]))
    return [terms(r, dtype, [*image, channels]), weights, attrs]


def transposed_convolution(r):
    dtype = r.dtype([np.float32, np.float64, np.float16, np.int32])
    image, taps, attrs = window(r)
    image = [image[0], image[1] + 3, image[2] + 3, r.integer(1, 20)]
    weights = finite(terms(r, dtype, [*taps, image[3], r.integer(1, 6)]))
    forward = tf.raw_ops.Conv2D(input=np.zeros(image), filter=np.zeros(weights.shape), **attrs)
    return [np.int32(r.choice(image, image[1:3])), weights, terms(r, dtype, forward.shape), attrs]


def max_pool(r):
    image, taps, attrs = window(r)
    dtype = r.dtype([np.float32, *FLOATS, *INDEX, np.int8, np.uint8])
    if r.chance(0.1):
        across = [1, 1, 1, r.integer(2, 3)]
        attrs = {"ksize": across, "strides": across, "padding": "VALID"}
        return [r.tensor(dtype, [*image, 6], special=False), attrs]
    return [r.tensor(dtype, [*image, r.integer(1, 40)]), attrs | {"ksize": [1, *taps, 1]}]


def average_pool(r):
    image, taps, attrs = window(r, ("SAME", "VALID"))
    x = terms(r, r.dtype([np.float32, *FLOATS]), [*image, r.integer(1, 40)])
    return [x, attrs | {"ksize": [1, *taps, 1]}]


def band(r):
    x = r.tensor([*NUMERIC, np.bool_], r.shape(1, 4))
    dtype = r.dtype(INDEX)
    return [x, *(np.array(r.integer(-2, 4), dtype) for _ in range(2))]


test_ops = cases(
    Case("MatMul", partial(product, names=("transpose_a", "transpose_b")), trials=120),
    Case("BatchMatMul", partial(batch_product, broadcasts=False)),
    Case("BatchMatMulV2", batch_product, trials=120),
    Case("BatchMatMulV3", mixed_product),
    Case("Einsum", einsum, trials=200),
    Case("Conv2D", convolution, trials=100),
    Case("DepthwiseConv2dNative", depthwise, trials=60),
    Case("Conv2DBackpropInput", transposed_convolution),
    Case("MaxPool", max_pool, trials=100, slack=0),
    Case("AvgPool", average_pool, trials=60),
    Case("MatrixBandPart", band, slack=0),
)


@pytest.mark.parametrize("seed", range(12))
def test_sizes_that_run_on_onednn(seed):
    rng = np.random.default_rng(seed)

    def draw(*shape):
        return rng.integers(-3, 4, shape).astype(np.float32)

    rows, depth, columns = rng.integers(210, 400, 3)
    attrs = {"adj_x": seed % 4 == 0, "adj_y": seed % 3 == 0}
    batch = [2] * (seed % 2)
    x = draw(*batch, *((depth, rows) if attrs["adj_x"] else (rows, depth)))
    y = draw(*batch, *((columns, depth) if attrs["adj_y"] else (depth, columns)))
    assert check_op("BatchMatMulV2", x, y, attrs, slack=0, constants=seed < 8).ok

    channels, outputs = rng.integers(30, 90, 2)
    attrs = {
        "strides": [1, *rng.integers(1, 3, 2).tolist(), 1],
        "dilations": [1, *rng.integers(1, 3, 2).tolist(), 1],
        "padding": ["SAME", "VALID"][seed % 2],
    }
    image = draw(1 + seed % 3, *rng.integers(50, 90, 2), channels)
    weights = draw(*rng.integers(1, 5, 2), channels, outputs)
    assert check_op("Conv2D", image, weights, attrs, slack=0, constants=seed < 8).ok


@pytest.mark.parametrize("seed", range(8))
def test_sizes_that_run_on_winograd(seed):
    rng = np.random.default_rng(seed)
    channels, outputs = rng.integers(8, 140, 2)
    image = np.float32(rng.normal(size=(1 + seed % 2, *rng.integers(10, 25, 2), channels)))
    weights = np.float32(rng.normal(size=(3, 3, channels, outputs)) / np.sqrt(9 * channels))
    if seed % 4 == 3:
        image[0, 4, 5, 6] = [np.inf, np.nan][seed // 4]
    attrs = {"strides": [1, 1, 1, 1], "padding": ["SAME", "VALID"][seed // 2 % 2]}
    assert check_op("Conv2D", image, weights, attrs, constants=seed % 3 == 0).ok


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ("FusedBatchNorm", np.float32),
        ("FusedBatchNormV2", np.float16),
        ("FusedBatchNormV3", np.float32),
        ("FusedBatchNormV3", bfloat16),
    ],
)
def test_batch_norm(op, dtype, layout, training):
    rng = np.random.default_rng(0)
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(dtype, [None] * 4)
        names = ("scale", "offset", "mean", "variance")
        vectors = {name: np.float32(rng.uniform(0.1, 2, 19)) for name in names}
        attrs = {"data_format": layout, "is_training": training}
        # At inference TensorFlow leaves the reserved outputs uninitialised.
        outputs = [
            getattr(tf.raw_ops, op)(x=x, exponential_avg_factor=factor, **vectors, **attrs)[
                : 5 if training else 3
            ]
            for factor in (1.0, 0.1)
        ]
    with SessionPair(graph, slack=3) as pair:
        for batch, height, width in ((2, 5, 7), (1, 1, 1)):
            shape = (batch, height, width, 19) if layout == "NHWC" else (batch, 19, height, width)
            pair.run(outputs, {x: rng.normal(1, 2, shape)})
        assert not pair.attempt(outputs, {x: np.ones((1, 2, 3, 4))}).ok
