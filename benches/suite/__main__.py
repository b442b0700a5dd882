"""Runs the chosen benchmarks and prints each figure with its target."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from . import dashboard, engine, landing, scale, steering, viewers, workdirs, workers
from .figures import Figure
from .lab import Lab

BENCHMARKS: dict[str, Callable[[Lab], Iterator[Figure]]] = {
    "hand-over": engine.hand_over,
    "panel": engine.panel,
    "rounds": engine.rounds,
    "first-frame": dashboard.first_frame,
    "idle": dashboard.idle,
    "busy": dashboard.busy,
    "review-to-screen": dashboard.review_to_screen,
    "all-repos": steering.all_repos,
    "live-diff": steering.live_diff,
    "merge-queue": landing.merge_queue,
    "diff": viewers.diff,
    "log": viewers.log,
    "memory": engine.memory,
    "scheduling": engine.scheduling,
    "forecast": engine.forecast,
    "matching": engine.matching,
    "ssh-step": workers.warm_step,
    "ssh-hosts": workers.spread,
    "warm-gate": workdirs.warm_gate,
    "warm-workdir": workdirs.warm_workdir,
    "listing": scale.listing,
    "thousand-loops": scale.thousand_loops,
    # Last, because the disk stays busy for minutes afterwards.
    "worktrees": engine.worktrees,
}


def release_build() -> Path:
    subprocess.run(["cargo", "build", "--quiet", "--release", "--locked"], check=True)
    return Path(os.environ.get("CARGO_TARGET_DIR", "target")) / "release/loopdeck"


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(BENCHMARKS)}; default: all")
    parser.add_argument("--binary", type=Path, help="measure this binary and build nothing for it")
    parser.add_argument("--tools", type=Path, required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in BENCHMARKS]:
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    if sys.platform != "linux":
        parser.error("the benchmarks read /proc, so they need Linux")

    # Loops are detached, so they must be stopped on every way out.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    binary = args.binary or release_build()
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}", flush=True)
    all_met = True
    # Nothing is deleted before the end: ext4 can be slow to make files for minutes after that.
    with tempfile.TemporaryDirectory(prefix="loopdeck-bench-") as scratch:
        # A copy, so that a build in the meantime changes nothing.
        copy = Path(shutil.copy(binary, Path(scratch).resolve() / "loopdeck"))
        for name in args.names or BENCHMARKS:
            print(f"\n{name}", flush=True)
            try:
                with Lab(copy.parent / name, copy, args.tools.resolve()) as lab:
                    for figure in BENCHMARKS[name](lab):
                        print(figure, flush=True)
                        all_met &= figure.met
            except (RuntimeError, OSError, subprocess.SubprocessError) as error:
                print(f"  FAILED  {error}", flush=True)
                all_met = False
    return 0 if all_met else 1


sys.exit(main())
