"""Small Keras networks, for the benchmarks and the differential tests."""

import pathlib
from typing import Any

import keras
import numpy as np
from keras import layers

WORDS = 50
LENGTH = 12


def tokens(rng: np.random.Generator, batch: int) -> np.ndarray:
    """Sentences of different lengths, padded with zeros."""
    words = rng.integers(1, WORDS, (batch, LENGTH))
    return np.where(np.arange(LENGTH) < rng.integers(1, LENGTH + 1, (batch, 1)), words, 0)


def images(rng: np.random.Generator, batch: int) -> np.ndarray:
    return rng.normal(size=(batch, 48, 48, 3))


def recurrent() -> keras.Model:
    x = keras.Input((LENGTH,), dtype="int32", name="x")
    y = layers.Embedding(WORDS, 16, mask_zero=True)(x)
    y = layers.Bidirectional(layers.LSTM(24, return_sequences=True))(y)
    y = layers.GRU(20)(y)
    return keras.Model(x, layers.Dense(5, activation="softmax")(y))


def transformer() -> keras.Model:
    x = keras.Input((LENGTH,), dtype="int32", name="x")
    y = layers.Embedding(WORDS, 32, mask_zero=True)(x)
    for causal in (False, True):
        attended = layers.MultiHeadAttention(4, 8, dropout=0.1)(y, y, use_causal_mask=causal)
        y = layers.LayerNormalization()(y + attended)
        widened = layers.Dense(64, activation="gelu")(y)
        y = layers.LayerNormalization()(y + layers.Dense(32)(widened))
    return keras.Model(x, layers.Dense(5)(layers.GlobalAveragePooling1D()(y)))


def mobile_net() -> keras.Model:
    def normalized(y: Any, activation: str | None = None) -> Any:
        return layers.Activation(activation)(layers.BatchNormalization()(y))

    x = keras.Input((48, 48, 3), name="x")
    y = normalized(layers.Conv2D(16, 3, 2, "same")(x), "relu6")
    for channels, stride, activation in ((16, 1, "relu"), (24, 2, "relu6"), (24, 1, "hard_swish")):
        z = normalized(layers.Conv2D(3 * channels, 1, use_bias=False)(y), activation)
        z = layers.DepthwiseConv2D(3, stride, use_bias=False)(layers.ZeroPadding2D()(z))
        z = normalized(z, activation)
        squeezed = layers.GlobalAveragePooling2D(keepdims=True)(z)
        z = z * layers.Conv2D(3 * channels, 1, activation="hard_sigmoid")(squeezed)
        z = normalized(layers.Conv2D(channels, 1, use_bias=False)(z))
        y = y + z if y.shape == z.shape else z
    return keras.Model(x, layers.Dense(10)(layers.GlobalAveragePooling2D()(y)))


def encoder_decoder() -> keras.Model:
    x = keras.Input((48, 48, 3), name="x")
    y = layers.MaxPooling2D()(layers.Conv2D(8, 3, padding="same", activation="relu")(x))
    y = layers.SeparableConv2D(12, 3, padding="same", dilation_rate=2, activation="elu")(y)
    y = layers.Conv2DTranspose(6, 3, 2, "same")(layers.AveragePooling2D(2)(y))
    y = layers.Reshape((-1, 6))(layers.LeakyReLU()(y))
    return keras.Model(x, layers.Conv1D(4, 5, 3, activation="sigmoid")(y))


# Each network, and what draws a batch of its input.
MODELS = {
    "recurrent": (recurrent, tokens),
    "transformer": (transformer, tokens),
    "mobile_net": (mobile_net, images),
    "encoder_decoder": (encoder_decoder, images),
}


def export(name: str, folder: pathlib.Path, seed: int) -> None:
    """Writes a SavedModel with random weights, whose signature takes `x`."""
    keras.utils.set_random_seed(seed)
    rng = np.random.default_rng(seed)
    model = MODELS[name][0]()
    # New biases are zero and new batch norms do nothing, which would hide faults.
    model.set_weights([w + rng.uniform(-0.2, 0.2, w.shape) for w in model.get_weights()])
    model.export(folder, verbose=False)
