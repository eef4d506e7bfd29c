"""The builds of TensorFlow that `./dev bench` has installed."""

import dataclasses
import pathlib

# Where each kind of installation keeps the library with the C API.
LIBRARIES = {
    "PyPI": "pypi/lib/python*/site-packages/tensorflow/libtensorflow_cc.so.2",
    "conda-forge": "conda/lib/libtensorflow.so",
}


@dataclasses.dataclass(frozen=True)
class TensorFlow:
    name: str  # Such as "TensorFlow 2.19.1 from conda-forge".
    python: pathlib.Path
    library: pathlib.Path


def find_tensorflows(peers: pathlib.Path) -> list[TensorFlow]:
    found = []
    for source, pattern in LIBRARIES.items():
        prefix = peers.absolute() / pattern.split("/")[0]
        for library in peers.absolute().glob(pattern):
            record = next(prefix.glob("lib/python*/site-packages/tensorflow*.dist-info"))
            version = record.stem.split("-")[1]
            name = f"TensorFlow {version} from {source}"
            found.append(TensorFlow(name, prefix / "bin/python", library))
    return found
