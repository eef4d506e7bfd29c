"""Explains a failure to load the extension module."""

import re
import subprocess
from pathlib import Path

# Debian names a library's package after its file, libfoo.so.1 giving libfoo1, except for these.
_IRREGULAR = {"libz1": "zlib1g", "libsnappy1": "libsnappy1v5"}


def debian_package(library: str) -> str:
    name, _, version = library.partition(".so.")
    package = re.sub(r"^libabsl_.*", "libabsl", name) + version
    return _IRREGULAR.get(package, package)


def explain(error: ImportError) -> ImportError:
    """Names every missing library, where the loader names only the first."""
    if "cannot open shared object file" not in str(error):
        return error
    report = subprocess.run(["ldd", str(error.path)], capture_output=True, text=True).stdout
    missing = sorted(set(re.findall(r"(\S+) => not found", report)))
    if not missing or any(name.startswith("libmillstream") for name in missing):
        return ImportError(f"{Path(__file__).parent} is incomplete; install it again ({error})")
    packages = " ".join(sorted({debian_package(name) for name in missing}))
    return ImportError(
        f"millstream needs system libraries that are missing: {', '.join(missing)}.\n"
        f"On Debian: apt-get install {packages}"
    )
