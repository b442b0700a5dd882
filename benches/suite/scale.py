"""A thousand loops at once, and twenty thousand stored tasks."""

import json
import os
from collections.abc import Iterator
from functools import partial
from statistics import median
from time import perf_counter

from .dashboard import key_costs
from .figures import Figure, interleaved, p99, tenfold, under
from .lab import EDIT, NAP, Lab, Project, numbered, task_list, wait_for, with_history
from .system import megabytes, processes_of

LOOPS = 1000


def thousand_loops(lab: Lab) -> Iterator[Figure]:
    # The first makers print until all have started and been measured, so that they do run at once.
    started, go = lab.root / "started", lab.root / "go"
    started.mkdir()
    meet = f"""
        : > "{started}/$LOOPDECK_TASK"
        until [[ -e "{go}" ]]; do echo "line $((++n)): reading src/part_1.rs" >&2; {NAP.format(seconds=1)}; done
    """
    project = Project(lab, "shop", [3, 1, 0], maker=meet + EDIT, gate=["true"], parallel=LOOPS)
    limited = ["sh", "-c", 'ulimit -n 256 && exec "$0" "$@"', str(lab.binary)]
    start = perf_counter()
    lab.run([*limited, "add", "--file", "-"], project.path, task_list(numbered(LOOPS)))
    wait_for("the agents to start", lambda: len(os.listdir(started)) == LOOPS)
    to_start = perf_counter() - start

    pss = sum(megabytes(pid, "Pss", "smaps_rollup") for pid in processes_of(lab.binary))
    yield under(f"PSS per running loop, {LOOPS} loops", pss / LOOPS, "MB", 1.5)
    costs = key_costs(project, LOOPS)
    yield under(f"Key to frame, {LOOPS} loops printing, p99 of the dashboard's CPU time", p99(costs), "ms", 16)

    start = perf_counter()
    go.touch()
    lab.run([*limited, "wait"], project.path, allowed=(0, 3))
    took = perf_counter() - start
    ready = [task for task in project.tasks() if task["state"] == "ready"]
    right = sum([one["blocking"] for one in task["rounds"]] == [3, 1, 0] for task in ready)
    value = f"{right} clean with the right counts; {to_start:.0f} s to start and {took:.0f} s to finish"
    yield Figure(f"{LOOPS} loops of 3 rounds at once, ulimit -n 256", value, str(LOOPS), right == LOOPS)


def listing(lab: Lab) -> Iterator[Figure]:
    def timed(project: Project, tasks: int, command: str) -> float:
        start = perf_counter()
        said = project.loopdeck(command, "--json")
        took = perf_counter() - start
        read = json.loads(said)
        if (len(read) if command == "list" else read["total"]["tasks"]) != tasks:
            raise RuntimeError(f"{command} does not tell of {tasks} tasks")
        return took * 1000

    projects = {tasks: with_history(lab, tasks) for tasks in (2000, 20_000)}
    for command in ("list", "stats"):
        few, many = interleaved(5, *(partial(timed, project, tasks, command) for tasks, project in projects.items()))
        yield tenfold(f"Ten times 2000 tasks, {command} --json", median(few), median(many), "ms")
