"""The task list: how soon it shows, how soon it answers, and what it costs."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from time import perf_counter

from .figures import Figure, beside, interleaved, p99, tenfold, under
from .lab import ANSWER, Lab, Project, numbered, wait_for, with_history, with_running_loops
from .system import children_cpu_seconds, cpu_seconds, megabytes
from .terminal import Terminal

IDLE_SECONDS = 30


def lists(tasks: int, screen: str, selected: int = 1) -> bool:
    """The place in the list is drawn under its last row. Ended tasks are folded away."""
    return f" {selected} of {tasks} " in screen


def lazygit_is_up(screen: str) -> bool:
    """Its empty panels count, though their rows come later."""
    return "Stash" in screen


def first_frame(lab: Lab) -> Iterator[Figure]:
    def ours(project: Project, tasks: int) -> tuple[float, float]:
        with project.dashboard() as terminal:
            took = terminal.until(partial(lists, tasks // 2))
            terminal.settle(0.3)
            return took, megabytes(terminal.pid, "VmHWM")

    def theirs(project: Project) -> tuple[float, float]:
        with lab.lazygit(project.path) as terminal:
            return terminal.until(lazygit_is_up), megabytes(terminal.pid, "VmHWM")

    times, peaks = [], []
    for tasks, limit in [(200, 0.7), (2000, 0.5)]:
        project = with_history(lab, tasks)
        loopdeck, lazygit = interleaved(11, partial(ours, project, tasks), partial(theirs, project))
        times.append(median(took for took, _ in loopdeck))
        peaks.append(median(peak for _, peak in loopdeck))
        peer = median(took for took, _ in lazygit)
        yield beside(f"First frame with rows, {tasks} tasks", times[-1], "lazygit", peer, "ms", limit)
    yield tenfold("Ten times the tasks, first frame", times[0], times[1], "ms")
    yield tenfold("Ten times the tasks, peak RSS", peaks[0], peaks[1], "MB")


def idle(lab: Lab) -> Iterator[Figure]:
    project = with_history(lab, 200)
    yield from idle_figures(lab, project, project.dashboard, partial(lists, 100), "200 tasks")


def idle_figures(
    lab: Lab, project: Project, dashboard: Callable[[], Terminal], is_up: Callable[[str], bool], what: str
) -> list[Figure]:
    def spent(terminal: Terminal) -> float:
        return cpu_seconds(terminal.pid) + children_cpu_seconds(terminal.pid)

    def leave_alone(seconds: float) -> None:
        end = perf_counter() + seconds
        while perf_counter() < end:
            ours.settle(0.2)
            theirs.settle(0.2)

    with lab.lazygit(project.path) as theirs:
        theirs.until(lazygit_is_up)
        with dashboard() as ours:
            ours.until(is_up)
            leave_alone(5)
            start, before = perf_counter(), (spent(ours), spent(theirs))
            leave_alone(IDLE_SECONDS)
            percent = 100 / (perf_counter() - start)
            loopdeck, lazygit = (spent(ours) - before[0]) * percent, (spent(theirs) - before[1]) * percent
            cpu = beside(f"Idle CPU, {what}", loopdeck, "lazygit", lazygit, "%", 0.1)
            loopdeck, lazygit = megabytes(ours.pid, "VmRSS"), megabytes(theirs.pid, "VmRSS")
            return [cpu, beside(f"RSS, {what}", loopdeck, "lazygit", lazygit, "MB", 1)]


def key_costs(project: Project, tasks: int) -> list[float]:
    """The dashboard's milliseconds of CPU for each key, down a hundred rows and up again, twice."""
    costs = []
    with project.dashboard() as terminal:
        terminal.until(partial(lists, tasks))
        down_and_up = [("j", row) for row in range(2, 101)] + [("k", row) for row in range(99, 0, -1)]
        for key, row in down_and_up * 2:
            terminal.settle(0)
            before = cpu_seconds(terminal.pid)
            terminal.press(key)
            terminal.listen_for_frame()
            costs.append((cpu_seconds(terminal.pid) - before) * 1000)
            terminal.until(partial(lists, tasks, selected=row), quiet=0)
    return costs


def busy(lab: Lab) -> Iterator[Figure]:
    costs = key_costs(with_running_loops(lab, 100), 100)
    yield under("Key to frame, 100 loops printing, p99 of the dashboard's CPU time", p99(costs), "ms", 16)


def review_to_screen(lab: Lab) -> Iterator[Figure]:
    waiting, go = lab.root / "waiting", lab.root / "go"
    os.mkfifo(go)
    project = Project(lab, "shop", [7], reviewer=f'exec 3<> "{go}"; : > "{waiting}"; read -r -u 3; {ANSWER}')
    times = []
    with project.dashboard() as terminal:
        for id in numbered(15):
            project.add([id])
            wait_for("the reviewer", waiting.exists)
            waiting.unlink()
            terminal.until(re.compile(rf"{id} .* reviewing ").search)
            terminal.start_clock()
            go.write_text("\n")
            times.append(terminal.until(re.compile(rf"{id} .* 1/1 +7 ").search))
    yield under("Finished review to its count on screen", median(times), "ms", 50)
