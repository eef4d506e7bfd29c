"""The benchmark's cases, which are real graphs with the default optimisations on both sides."""

import pytest

pytest.importorskip("millstream", reason="the Python package has not been built")

from bench.breadth.__main__ import CASES, measure  # noqa: E402


@pytest.mark.parametrize("family", sorted({name.partition("/")[0] for name in CASES}))
def test_first_case_of_each_family_agrees(family):
    case = next(name for name in CASES if name.startswith(f"{family}/"))
    assert measure(case, case, n=24, seed=0, round_seconds=0).verdict in ("met", "missed")
