"""Measures Millstream beside its peers, and writes a table, JSON and a plot.

`./dev bench` installs the peers and runs this. It exits with 1 if a result differs from a peer's,
and with 3 if only goals are missed.
"""

import argparse
import os
import pathlib
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator

from bench import report
from bench.peers import find_tensorflows
from bench.rows import Row, rows_from
from bench.tensorflow import compare, footprint

HERE = pathlib.Path(__file__).parent


class Suite:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.build: pathlib.Path = args.build.absolute()
        self.seed, self.scale = f"--seed={args.seed}", f"--scale={args.scale}"
        self.peers = find_tensorflows(self.build / "peers")
        if not self.peers:
            sys.exit(f"There is no TensorFlow in {self.build}/peers. ./dev bench installs it.")
        self.parts: dict[str, Callable[[], Iterable[Row]]] = {
            "workloads": self.workloads,
            "footprint": self.footprint,
            "schedulers": self.schedulers,
            "python": lambda: self.from_python("bench.python_calls"),
            "models": lambda: self.from_python("bench.models", *self.args.models, self.seed),
            "breadth": lambda: self.from_python("bench.breadth", self.seed, self.scale),
            "micro": self.micro,
        }

    def graphs(self) -> pathlib.Path:
        folder = self.build / f"graphs/seed-{self.args.seed}-scale-{self.args.scale}"
        script = HERE / "tensorflow/workloads.py"
        last = folder / f"{list(compare.GOALS)[-1]}.json"
        if not last.exists() or last.stat().st_mtime < script.stat().st_mtime:
            command = [str(self.peers[-1].python), str(script), str(folder), self.seed, self.scale]
            subprocess.run(command, check=True)
        return folder

    def workloads(self) -> Iterator[Row]:
        return compare.compare(self.build, self.graphs(), self.peers, self.args.workloads)

    def footprint(self) -> Iterator[Row]:
        return footprint.compare(self.build, self.graphs(), self.peers)

    def schedulers(self) -> Iterator[Row]:
        return rows_from([self.build / "bin/schedulers_bench", self.args.seed, self.args.scale])

    def from_python(self, module: str, *arguments: str) -> list[Row]:
        """Runs it beside each TensorFlow, and keeps the worst row of each name."""
        env = os.environ | {"PYTHONPATH": f"{self.build}/python:{HERE.parent}"}
        by_name: dict[str, list[Row]] = {}
        for peer in self.peers:
            print(f"  beside {peer.name}...", flush=True)
            for row in rows_from([peer.python, "-m", module, *arguments], env):
                by_name.setdefault(row.name, []).append(row)
        return [min(rows, key=lambda row: (row.agrees, row.ratio)) for rows in by_name.values()]

    def micro(self) -> list[Row]:
        """The Google Benchmark suite has no peer, so it keeps its own table and JSON."""
        options = [f"--benchmark_out={self.args.out}/micro.json", "--benchmark_min_time=0.2"]
        subprocess.run([self.build / "bin/millstream_bench", *options], check=True)
        return []


def processor() -> str:
    lines = pathlib.Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{len(os.sched_getaffinity(0))} cores of {names[0] if names else os.uname().machine}"


def main() -> int:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all of them")
    parser.add_argument("--seed", type=int, default=1, help="changes wiring and weights")
    parser.add_argument("--scale", type=float, default=1.0, help="changes sizes")
    names = list(compare.GOALS)
    parser.add_argument("--workloads", nargs="+", metavar="NAME", choices=names, default=names)
    parser.add_argument("--models", nargs=1, metavar="FOLDER", default=[], help="see models.py")
    parser.add_argument("--build", type=pathlib.Path, default="build")
    parser.add_argument("--out", type=pathlib.Path, default="build/results")
    args = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    suite = Suite(args)
    if unknown := set(args.parts) - set(suite.parts):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(suite.parts)}")

    args.out.mkdir(parents=True, exist_ok=True)
    context = {"hardware": processor(), "seed": args.seed, "scale": args.scale}
    parts: report.Parts = {}
    for name in args.parts or suite.parts:
        print(f"\n{name}", flush=True)
        for row in suite.parts[name]():
            print("  " + report.line(row), flush=True)
            parts.setdefault(name, []).append(row)
        if parts:
            report.write(args.out, parts, context)

    verdicts = [row.verdict for rows in parts.values() for row in rows]
    print(f"\n{verdicts.count('met')} of {len(verdicts)} at goal. The results are in {args.out}/.")
    if {"differs", "fails"} & set(verdicts):
        return 1
    return 3 if "missed" in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
