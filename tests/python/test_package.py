"""The package as a user gets it: its documentation, its stubs, its command and its wheel."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import millstream
import pytest
from millstream._libraries import debian_package

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = Path(millstream.__file__).parent


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def documented_examples():
    """Those that do not import TensorFlow, which tests/differential runs."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    return "\n".join(block for block in blocks if "import tensorflow" not in block)


def test_the_documented_examples_run(run_script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = documented_examples()
    expected = re.findall(r"print\(.*\)  # (.*)", examples)
    assert expected and run_script(examples).splitlines() == expected


def test_the_documented_examples_agree_with_the_stubs(tmp_path):
    pytest.importorskip("mypy")
    wrong = "millstream.Session().run(['y']).shape  # type: ignore[attr-defined]\n"
    (tmp_path / "examples.py").write_text(documented_examples() + wrong)
    output_of(
        *(sys.executable, "-m", "mypy", "--warn-unused-ignores", "examples.py"),
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": str(PACKAGE.parent), "PYTHONPATH": ""},
    )


def test_the_interpreters_own_library_path_stays_in_force():
    """Otherwise conda's Python would load the system's libstdc++, and then fail on TensorFlow."""
    (core,) = PACKAGE.glob("_core.*.so")
    assert re.findall(r"\((R\w*PATH)\)", output_of("readelf", "--dynamic", core)) == ["RPATH"]


def test_a_missing_library_is_named_with_its_package(tmp_path):
    copy = tmp_path / "millstream"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("bin"))
    # The module's run path is relative, so this finds libmillstream only through the variable.
    (core,) = PACKAGE.glob("_core.*.so")
    library = Path(re.search(r"libmillstream\S+ => (\S+)", output_of("ldd", core))[1])
    (tmp_path / library.name).write_bytes(
        library.read_bytes().replace(b"libtbb.so.12\0", b"libtbb.so.99\0")
    )
    done = subprocess.run(
        [sys.executable, "-c", "import millstream"],
        env={**os.environ, "PYTHONPATH": str(tmp_path), "LD_LIBRARY_PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert "missing: libtbb.so.99.\nOn Debian: apt-get install libtbb99\n" in done.stderr


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="needs Debian")
def test_the_packages_of_all_libraries_are_named_rightly():
    (core,) = PACKAGE.glob("_core.*.so")
    found = re.findall(r"(\S+) => /(?:usr/)?lib/", output_of("ldd", core))
    always_there = ("libc.", "libm.", "libgcc_s.", "libmillstream")
    libraries = [library for library in found if not library.startswith(always_there)]
    owners = output_of("dpkg-query", "--search", *(f"*/{library}" for library in libraries))
    pairs = set(re.findall(r"^([^:]+):.*/(.*)$", owners, re.MULTILINE))
    assert pairs >= {(debian_package(library), library) for library in libraries}


@pytest.mark.skipif(
    "MILLSTREAM_TEST_INSTALL" not in os.environ,
    reason="compiles the project again; set MILLSTREAM_TEST_INSTALL=1",
)
def test_the_source_archive_makes_a_wheel_that_installs(tmp_path):
    build = (sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path)
    output_of(*build, "--sdist", ROOT)
    (archive,) = tmp_path.glob("*.tar.gz")
    output_of("tar", "-xf", archive, "-C", tmp_path)
    source = tmp_path / archive.name.removesuffix(".tar.gz")
    # With the compiler and the relative paths of the checkout, the compiler cache has the library.
    cached = {"CCACHE_BASEDIR": str(source), "CXX": os.environ.get("CXX", "c++")}
    cached |= {f"CMAKE_{language}_COMPILER_LAUNCHER": "ccache" for language in ("CXX", "CUDA")}
    output_of(*build, "--wheel", "-Cbuild-dir=build", source, env={**os.environ, **cached})
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as files:
        names = {Path(name).name for name in files.namelist()}
    assert {"_core.pyi", "py.typed", "libmillstream_onednn.so"} <= names

    output_of(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    outside = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": ""}}
    output_of(programs / "pip", "install", wheel, **outside)
    assert "Requires: numpy\n" in output_of(programs / "pip", "show", "millstream", **outside)
    output_of(programs / "python", "-c", documented_examples(), **outside)
    command = (programs / "millstream", "run", "model.pb", "--feed", "x=[[1,2]]", "--fetch", "y")
    assert "[[7.5, 11]]" in output_of(*command, **outside)
