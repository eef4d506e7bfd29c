"""One comparison with a peer. A program that measures some prints each as a line of JSON."""

import dataclasses
import json
import subprocess
from collections.abc import Iterator, Mapping, Sequence


@dataclasses.dataclass(frozen=True)
class Row:
    name: str
    ours: float | None  # None if Millstream failed.
    theirs: float  # Less is better.
    peer: str  # With the setting that gave `theirs`.
    goal: float = 1  # The least acceptable ratio.
    agrees: bool = True  # Whether the two gave the same result.
    unit: str = "µs"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours if self.ours else 0

    @property
    def verdict(self) -> str:
        if self.ours is None:
            return "fails"
        if not self.agrees:
            return "differs"
        return "met" if round(self.ratio, 2) >= self.goal else "missed"

    def print(self) -> None:
        print(json.dumps(dataclasses.asdict(self)), flush=True)


def rows_from(command: Sequence[object], env: Mapping[str, str] | None = None) -> Iterator[Row]:
    """The rows that a program prints, as they come."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=env) as program:
        for line in program.stdout or ():
            yield Row(**json.loads(line))
    if program.returncode != 0:
        raise subprocess.CalledProcessError(program.returncode, words)
