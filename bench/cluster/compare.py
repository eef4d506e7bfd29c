"""Times steps between ranks beside bare MPI and TensorFlow's gRPC cluster, all on loopback.

    python bench/cluster/compare.py build/bin/time_cluster [--only tcp|shared|tensorflow|ranks]

Needs Open MPI and, unless that part is left out, TensorFlow.
"""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

SIZES_MIB = (1, 16, 64)
RANKS = (2, 4, 8, 16)
BATCHES = 7
PARTS = ("tcp", "shared", "tensorflow", "ranks")

Figures = dict[str, float]


def run_millstream(
    program: str, graph: Path, seconds: float, btl: str, ranks: int, measures: list[str]
) -> Figures:
    command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    settings = {"pml": "ob1", "btl": f"self,{btl}"}
    settings |= {"btl_tcp_if_include": "lo", "oob_tcp_if_include": "lo"}
    for name, value in settings.items():
        command += ["--mca", name, value]
    command += ["-n", str(ranks), program, str(graph), str(seconds), *measures]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return {name: float(value) for name, value in map(str.split, output.splitlines())}


def time_calls(seconds: float, once: Callable[[], object]) -> float:
    """Seconds a call, measured as time_cluster.cc does."""
    batches = []
    for _ in range(BATCHES + 1):
        start, calls = time.perf_counter(), 0
        while calls == 0 or time.perf_counter() - start < seconds / BATCHES:
            once()
            calls += 1
        batches.append((time.perf_counter() - start) / calls)
    return statistics.median(batches[1:])


def free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def time_tensorflow(graph: Path, seconds: float, addresses: list[str]) -> Figures:
    """Runs task 0 and its session in this process, as Millstream's rank 0 does."""
    import numpy as np
    import tensorflow.compat.v1 as tf

    server = tf.distribute.Server({"worker": addresses}, task_index=0)
    with tf.Graph().as_default(), tf.Session(server.target) as session:
        tf.import_graph_def(tf.GraphDef.FromString(graph.read_bytes()), name="")
        step = session.make_callable("sum1:0", ["x:0"])
        figures = {"step_us": 1e6 * time_calls(seconds, lambda: step(1.0))}

        echo = session.make_callable("echo:0", ["large:0"])
        for size in SIZES_MIB:
            large = np.ones(size << 18, np.float32)
            figures[f"echo_{size}_us"] = 1e6 * time_calls(seconds, partial(echo, large))

        put = session.make_callable("put", ["x:0"])

        def produce() -> None:
            with suppress(tf.errors.OpError, RuntimeError):  # The session closes under it.
                while True:
                    put(1.0)

        threading.Thread(target=produce, daemon=True).start()
        figures["queue_per_s"] = 1 / time_calls(seconds, session.make_callable("take:0"))
    return figures


def run_tensorflow(graph: Path, seconds: float) -> Figures:
    os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "no_grpc_proxy": "127.0.0.1"}
    addresses = [free_address(), free_address()]
    serve = f"tf.distribute.Server({{'worker': {addresses}}}, task_index=1).join()"
    with subprocess.Popen([sys.executable, "-c", f"import tensorflow as tf; {serve}"]) as worker:
        try:
            return time_tensorflow(graph, seconds, addresses)
        finally:
            worker.kill()


def print_pair(name: str, ours: Figures, peer: Figures | None) -> None:
    step, queue = ours["step_us"], ours["queue_per_s"]
    print(f"\n{name}\n  step: {step:.1f} µs, a bare round trip {ours['bare_us']:.1f}")
    print(f"  queue: {queue:,.0f} elements/s")
    for size in SIZES_MIB:
        echo = ours[f"echo_{size}_us"]
        share = ours[f"bare_{size}_us"] / echo
        print(f"  {size} MiB: {(size << 21) / echo / 1e3:.2f} GB/s, {share:.0%} of bare MPI")
    if peer is None:
        return
    print("TensorFlow over gRPC")
    print(f"  step: {peer['step_us']:.0f} µs, {peer['step_us'] / step:.1f}x as long")
    print(f"  queue: {peer['queue_per_s']:,.0f} elements/s, 1/{queue / peer['queue_per_s']:.1f}")
    for size in SIZES_MIB:
        print(f"  {size} MiB: {(size << 21) / peer[f'echo_{size}_us'] / 1e3:.2f} GB/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of time_cluster")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each figure")
    arguments = parser.parse_args()
    pair = ["step", "queue", *map(str, SIZES_MIB)]

    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, "graph.pb")
        run = partial(run_millstream, arguments.program, graph, arguments.seconds)
        if {"tcp", "tensorflow"} & set(arguments.only):
            ours = run("tcp", 2, pair)
            with_peer = "tensorflow" in arguments.only
            print_pair("TCP", ours, run_tensorflow(graph, arguments.seconds) if with_peer else None)
        if "shared" in arguments.only:
            print_pair("Shared memory", run("vader", 2, pair), None)
        if "ranks" in arguments.only:
            print("\nµs a step (rank 0's processor time), with one worker and with all")
            for btl, ranks in product(("tcp", "vader"), RANKS):
                got = run(btl, ranks, ["step", "fan_out"])
                cells = [
                    f"{got[f'{x}_us']:.1f} ({got[f'{x}_cpu_us']:.1f})" for x in ("step", "fan_out")
                ]
                print(f"  {btl}, {ranks} ranks:", ", ".join(cells))
            idle = run_millstream(arguments.program, graph, 5, "tcp", 2, ["idle"])
            print("Idle, percent of a core:", *(f"{share:.1f}" for share in idle.values()))


if __name__ == "__main__":
    main()
