"""Cases for ops that move data, and for those on strings, sparse tensors, images and sound."""

import numpy as np
import tensorflow as tf

from bench.breadth.draw import Case, Draw, Tensor

raw = tf.raw_ops
MARGINS = [[0, 0], [2, 2], [2, 2], [0, 0]]


def image(d: Draw, n: int, channels: int) -> Tensor:
    """Of about n * n elements, with even sides."""
    side = 2 * max(2, round(n / channels**0.5 / 2))
    return d(1, side, side, channels)


def last(strings: Tensor) -> Tensor:
    """Fetching them all would time the making of Python's objects."""
    return strings[-1:]


def stitch(d: Draw, count: int, *row: int) -> Tensor:
    halves = np.split(d.rng.permutation(count), 2)
    return tf.dynamic_stitch([d.of(h, np.int32) for h in halves], [d(count // 2, *row)] * 2)


def segments(op: str, width: int) -> Case:
    return lambda d, n: getattr(raw, op)(
        data=d(8 * n, width), indices=d.ints(8 * n, 32 * n), segment_ids=d.sorted_ints(n, 32 * n)
    )


def spectrogram(d: Draw, n: int) -> Tensor:
    return raw.AudioSpectrogram(input=d(160 * n, 1), window_size=480, stride=160)


CASES: dict[str, Case] = {
    "shape/Shape": lambda d, n: tf.shape(tf.reshape(d(n, n), d.of([-1, 2]))),
    "shape/Bitcast": lambda d, n: tf.bitcast(d(n, n), tf.int32)[-1],
    "fill/Fill": lambda d, n: tf.fill([n, n], d()),
    "fill/Range": lambda d, n: tf.range(d.of(n * n, np.int32)),
    "fill/OneHot": lambda d, n: tf.one_hot(d.ints(n, n), n),
    "fill/OneHot short": lambda d, n: tf.one_hot(d.ints(4, n * n // 4), 4),
    "fill/MatrixBandPart": lambda d, n: tf.linalg.band_part(d(n, n), -1, 0),
    "transpose/matrix": lambda d, n: tf.transpose(d(n, n)),
    "transpose/power of two": lambda d, n: tf.transpose(d(n, 1 << (n - 1).bit_length())),
    "transpose/uint8": lambda d, n: tf.transpose(d.ints(99, n, n, dtype=np.uint8)),
    "transpose/float64": lambda d, n: tf.transpose(d(n, n, dtype=np.float64)),
    "transpose/3 channels first": lambda d, n: tf.transpose(image(d, n, 3), [0, 3, 1, 2]),
    "transpose/3 channels last": lambda d, n: tf.transpose(d(3, n // 2, n // 2), [1, 2, 0]),
    "transpose/64 channels first": lambda d, n: tf.transpose(image(d, n, 64), [0, 3, 1, 2]),
    "transpose/heads": lambda d, n: tf.transpose(d(2, n, 8, 64), [0, 2, 1, 3]),
    "transpose/small matrices": lambda d, n: tf.transpose(d(n * n // 16, 3, 3), [0, 2, 1]),
    "slice/block": lambda d, n: d(n, n)[1:-1, 1:-1],
    "slice/Slice": lambda d, n: tf.slice(d(n, n), [0, 1], [n, n // 2]),
    "slice/column": lambda d, n: d(n * n // 4, 4)[:, 1],
    "slice/every other": lambda d, n: d(n, n)[::2, ::2],
    "slice/backwards": lambda d, n: d(n, n)[:, ::-1],
    "slice/flip pixels": lambda d, n: tf.reverse(image(d, n, 3), [2]),
    "slice/flip channels": lambda d, n: tf.reverse(image(d, n, 3), [3]),
    "slice/gradient": lambda d, n: raw.StridedSliceGrad(
        shape=[n, n], begin=[0, 0], end=[n, n], strides=[1, 2], dy=d(n, n // 2)
    ),
    "slice/ReverseSequence": lambda d, n: tf.reverse_sequence(d(n, 64, 16), d.ints(64, n), 1),
    "join/rows": lambda d, n: tf.concat([d(n // 2, n), d(n // 2, n)], 0),
    "join/columns": lambda d, n: tf.concat([d(n, n // 2), d(n, n // 2)], 1),
    "join/narrow": lambda d, n: tf.concat([d(n * n // 4, 3), d(n * n // 4, 1)], 1),
    "join/many": lambda d, n: tf.stack([d(4 * n)] * (n // 4 + 1)),
    "join/stack inner": lambda d, n: tf.stack([d(n, n // 2), d(n, n // 2)], -1),
    "join/split": lambda d, n: tf.split(d(n, n), 4, 1),
    "join/unstack inner": lambda d, n: tf.unstack(d(n * n // 4, 4), axis=1),
    "pad/matrix": lambda d, n: tf.pad(d(n, n), [[1, 1], [1, 1]]),
    "pad/image": lambda d, n: tf.pad(image(d, n, 32), MARGINS),
    "pad/channels": lambda d, n: tf.pad(d(n * n // 4, 3), [[0, 0], [0, 1]]),
    "pad/mirror": lambda d, n: tf.pad(image(d, n, 3), MARGINS, "REFLECT"),
    "tile/rows": lambda d, n: tf.tile(d(1, n), [n, 1]),
    "tile/short": lambda d, n: tf.tile(d(n * n // 4, 1), [1, 3]),
    "tile/BroadcastTo": lambda d, n: tf.broadcast_to(d(n, 1), [n, n]),
    "blocks/DepthToSpace": lambda d, n: tf.nn.depth_to_space(image(d, n, 9), 3),
    "blocks/SpaceToDepth": lambda d, n: tf.nn.space_to_depth(image(d, n, 3), 2),
    "blocks/SpaceToBatch": lambda d, n: tf.space_to_batch(image(d, n, 64), [2, 2], MARGINS[1:3]),
    "blocks/BatchToSpace": lambda d, n: tf.batch_to_space(
        d(4, 3 + n // 16, 3 + n // 16, 64), [2, 2], MARGINS[1:3]
    ),
    "gather/elements": lambda d, n: tf.gather(d(64 * n), d.ints(64 * n, n * n)),
    "gather/embeddings": lambda d, n: tf.gather(d(32 * n, 64), d.ints(32 * n, 16 * n)),
    "gather/columns": lambda d, n: tf.gather(d(n, n), d.ints(n, n), axis=1),
    "gather/batched": lambda d, n: tf.gather(d(n, n), d.ints(n, n, n), batch_dims=1),
    "gather/points": lambda d, n: tf.gather_nd(d(n, n), d.ints(n, n * n // 4, 2)),
    "gather/GatherNd rows": lambda d, n: tf.gather_nd(d(n, 8, 64), d.ints(4, 16 * n, 2)),
    "scatter/stitch elements": lambda d, n: stitch(d, n * n // 4),
    "scatter/stitch rows": lambda d, n: stitch(d, 16 * n, 64),
    "scatter/partition": lambda d, n: tf.dynamic_partition(d(n * n), d.ints(4, n * n), 4),
    "scatter/partition rows": lambda d, n: tf.dynamic_partition(d(n, n), d.ints(4, n), 4),
    "scatter/InvertPermutation": lambda d, n: tf.math.invert_permutation(
        d.distinct(n * n // 4, dtype=np.int32)
    ),
    "pick/Where vector": lambda d, n: tf.where(d.bools(n * n)),
    "pick/Where matrix": lambda d, n: tf.where(d.bools(n, n)),
    "pick/Where rare": lambda d, n: tf.where(d(n, n) > 0.99),
    "pick/Unique": lambda d, n: tf.unique(d.ints(16 * n, n * n // 4, dtype=np.int64)),
    "sparse/segment sum": segments("SparseSegmentSum", 64),
    "sparse/segment mean": segments("SparseSegmentMean", 10),
    "sparse/to dense": lambda d, n: tf.sparse.to_dense(d.sparse(n)),
    "sparse/reshape": lambda d, n: tf.sparse.reshape(d.sparse(n), [-1, 2]).indices,
    "sparse/fill rows": lambda d, n: tf.sparse.fill_empty_rows(d.sparse(n), 0)[0].values,
    "strings/from ints": lambda d, n: last(tf.as_string(d.ints(n * n, 32 * n))),
    "strings/from floats": lambda d, n: last(tf.as_string(d(32 * n))),
    "strings/add": lambda d, n: last(raw.Add(x=d.strings(32 * n), y=d.strings(32 * n))),
    "strings/equal": lambda d, n: tf.equal(d.strings(32 * n), d.strings(1)),
    "strings/gather": lambda d, n: last(tf.gather(d.strings(n), d.ints(n, 32 * n))),
    "strings/concat": lambda d, n: last(tf.concat([d.strings(16 * n)] * 2, 0)),
    "strings/unique": lambda d, n: tf.unique(d.strings(32 * n))[1],
    "strings/fetch": lambda d, n: d.strings(32 * n),
    "image/bilinear up": lambda d, n: tf.image.resize(image(d, n // 2, 3), [n // 2 + 1] * 2),
    "image/bilinear down": lambda d, n: tf.image.resize(
        d.ints(255, 1, n, n, 3, dtype=np.uint8), [n // 4 + 1] * 2
    ),
    "image/bilinear deep": lambda d, n: tf.image.resize(image(d, n // 2, 64), [n // 8 + 3] * 2),
    "image/nearest": lambda d, n: tf.image.resize(image(d, n, 3), [n // 2] * 2, "nearest"),
    "image/CropAndResize": lambda d, n: tf.image.crop_and_resize(
        image(d, n, 3), d.boxes(n // 4), d.ints(1, n // 4), [24, 24]
    ),
    "image/suppression": lambda d, n: tf.image.non_max_suppression(d.boxes(4 * n), d(4 * n), n),
    "signal/RFFT 512": lambda d, n: tf.signal.rfft(d(n // 2, 512)),
    "signal/RFFT 400": lambda d, n: tf.signal.rfft(d(n // 2, 400)),
    "signal/RFFT 441": lambda d, n: tf.signal.rfft(d(n // 4, 441)),
    "signal/RFFT long": lambda d, n: tf.signal.rfft(d(64 << (n - 1).bit_length())),
    "signal/IRFFT 512": lambda d, n: tf.signal.irfft(d.complex(n // 2, 257)),
    "signal/spectrogram": spectrogram,
    "signal/Mfcc": lambda d, n: raw.Mfcc(spectrogram=d.positive(1, n, 257), sample_rate=16000),
}
