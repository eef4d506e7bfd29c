"""The programs of docs/course, which assert what their lessons say."""

import re
from pathlib import Path

import pytest

COURSE = Path(__file__).parents[2] / "docs/course"
PROGRAMS = sorted(path for path in COURSE.glob("*.py") if "tensorflow" not in path.name)
LESSONS = sorted(COURSE.glob("[1-9]-*.md"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_the_program_runs(program, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(compile(program.read_text(), program, "exec"), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_the_lesson_quotes_its_program_and_links_to_files_that_exist(lesson):
    text = lesson.read_text()
    links = [COURSE / link for link in re.findall(r"\]\(([^)#]+)", text)]
    assert [link for link in links if not link.exists()] == []
    code = "".join(link.read_text() for link in links if link.suffix == ".py")
    assert code
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        assert [line for line in block.splitlines() if line not in code] == []
