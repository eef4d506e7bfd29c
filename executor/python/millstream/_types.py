"""The names that the stubs use for what the module takes and returns."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import numpy.typing as npt


class Named(Protocol):
    """A tensor or node of a Graph's, or of TensorFlow's."""

    @property
    def name(self) -> str: ...


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...


Array: TypeAlias = npt.NDArray[Any]
Data: TypeAlias = npt.ArrayLike | SupportsDLPack
TypeLike: TypeAlias = str | type | np.dtype[Any] | Named
ShapeLike: TypeAlias = Sequence[int | None] | None
Path: TypeAlias = str | os.PathLike[str]

Name: TypeAlias = str | Named
Names: TypeAlias = Name | Iterable[Name] | None
Fetches: TypeAlias = Names | dict[Any, Any]
Feeds: TypeAlias = Mapping[Any, Data] | None

# A path, bytes, a Graph, or one of TensorFlow's objects, whose types are not ours to import.
Model: TypeAlias = Any

# A Value, an array, a literal, or nested lists of those.
Operand: TypeAlias = Named | Data | Sequence[Any]

# What one element of a resource holds: for each component a dtype, or a dtype and a shape.
Components: TypeAlias = Sequence[TypeLike | tuple[TypeLike, ShapeLike]]
