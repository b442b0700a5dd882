"""The loops themselves, with no dashboard open."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from functools import partial
from itertools import count, pairwise
from statistics import median
from time import perf_counter, time

from .figures import Figure, beside, interleaved, tenfold, under
from .lab import (
    ANSWER,
    EDIT,
    NAP,
    Lab,
    Project,
    large_tree,
    numbered,
    wait_for,
    with_history,
    with_running_loops,
)
from .system import files_opened_in, megabytes, processes_of


def hand_over(lab: Lab) -> Iterator[Figure]:
    calls = lab.root / "calls"

    def timed(body: str) -> str:
        return f'start=$EPOCHREALTIME; read -r -d ""; {body}; echo "$start $EPOCHREALTIME" >> "{calls}"'

    def gaps() -> list[float]:
        times = [[float(word) for word in line.split()] for line in calls.read_text().splitlines()]
        calls.unlink()
        if len(times) != 10:
            raise RuntimeError(f"10 agent calls were expected, and {len(times)} were made")
        return [(start - end) * 1000 for (_, end), (start, _) in pairwise(times)]

    def ours() -> list[float]:
        project.finish([f"task-{next(serial)}"])
        return gaps()

    def theirs() -> list[float]:
        lab.ralph_tui(stories, 10)
        return gaps()

    serial = count()
    project = Project(lab, "shop", [4, 3, 2, 1, 0], maker=timed(EDIT), reviewer=timed(ANSWER))
    stories = lab.repository("stories")
    work = timed('echo $RANDOM > story.txt; echo "<promise>COMPLETE</promise>"')
    lab.script("claude", f'[[ $1 == --version ]] && echo "2.0.0 (Claude Code)" && exit\n{work}')
    os.sync()
    loopdeck, ralph = interleaved(9, ours, theirs)
    peer = median(gap for run in ralph for gap in run)
    targets = {"Maker's exit to reviewer's start": 1.5, "Reviewer's exit to fixer's start": 1}
    for first, (measure, most) in enumerate(targets.items()):
        yield beside(measure, median(gap for run in loopdeck for gap in run[first::2]), "ralph-tui", peer, "ms", most)


def panel(lab: Lab) -> Iterator[Figure]:
    def timed(project: Project) -> float:
        start = perf_counter()
        project.loopdeck("run", "Do it", "--id", f"task-{next(serial)}")
        return perf_counter() - start

    serial = count()
    reviewer = f"{NAP.format(seconds=2)}; {ANSWER}"
    one, three = (Project(lab, name, reviewer=reviewer) for name in ("one", "three"))
    with (three.path / "loopdeck.toml").open("a") as config:
        config.writelines(f'[[roles.review.panel]]\nname = "{name}"\n' for name in "abc")
    together, alone = map(median, interleaved(5, lambda: timed(three), lambda: timed(one)))
    reviews = json.loads(three.loopdeck("show", "task-0", "--json"))["rounds"][0]["reviews"]
    if len(reviews) != 3:
        raise RuntimeError(f"three seats should have answered: {reviews}")
    yield beside("A task with three reviewers of 2 s each", together, "one", alone, "s", 1.2)


def memory(lab: Lab) -> Iterator[Figure]:
    for loops in (4, 100):
        project = with_running_loops(lab, loops)
        running = processes_of(lab.binary)
        pss = sum(megabytes(pid, "Pss", "smaps_rollup") for pid in running)
        yield under(f"PSS per running loop, {loops} loops", pss / loops, "MB", 5)
        if loops == 100:
            project.add(numbered(100, "waiting"))
            queued = sum(task["state"] == "queued" for task in project.tasks())
            more = len(set(processes_of(lab.binary)) - set(running))
            yield Figure(f"Processes for {queued} queued tasks", str(more), "0", queued == 100 and more == 0)
        project.stop()
        wait_for("the runners to leave", lambda: not processes_of(lab.binary))


def rounds(lab: Lab) -> Iterator[Figure]:
    peak = lab.root / "peak"
    # The agent's parent is the inner guard, then comes the outer guard, then the runner.
    note_peak = f"""
        pid=$PPID
        for _ in 1 2; do read -r _ _ _ pid _ < /proc/$pid/stat; done
        while read -r name kb _; do [[ $name == VmHWM: ]] && echo "$kb" > "{peak}"; done < /proc/$pid/status
    """

    def loop(project: Project) -> tuple[float, float]:
        start = perf_counter()
        project.loopdeck("run", "Mend the parts", "--id", f"task-{next(serial)}")
        return (perf_counter() - start) * 1000, int(peak.read_text()) * 1024 / 1e6

    serial = count()
    projects = [Project(lab, f"rounds-{n}", [5] * (n - 1) + [0], reviewer=note_peak + ANSWER) for n in (5, 50)]
    samples = interleaved(5, *(partial(loop, project) for project in projects))
    for index, (measure, unit) in enumerate([("whole loop", "ms"), ("runner's peak RSS", "MB")]):
        few, many = (median(sample[index] for sample in runs) for runs in samples)
        yield tenfold(f"Ten times the rounds, {measure}", few, many, unit)


def scheduling(lab: Lab) -> Iterator[Figure]:
    project = with_history(lab, 2000)
    ended = set(numbered(2000))
    with files_opened_in([project.store / "rows", *(project.store / "tasks" / id for id in ended)]) as opened:
        project.finish(numbered(3, "new"))
    if not any(path.stem.startswith("new-") for path in opened):
        raise RuntimeError("the watch saw nothing of the new tasks, so it proves nothing")
    read = sum(path.stem in ended or path.parent.name in ended for path in opened)
    yield Figure("Files of 2000 stored tasks opened while three more run", str(read), "0", read == 0)


def forecast(lab: Lab) -> Iterator[Figure]:
    # Each task rewrites a line of its own, but for the last, which takes the first one's.
    rewrite = 'sed -i "$((10#${LOOPDECK_TASK#task-} % 199 * 10 + 1))s/.*/$LOOPDECK_TASK/" lines.txt'
    files = {"lines.txt": "".join(f"line {n}\n" for n in range(2000))}
    project = Project(lab, "shop", files=files, maker=rewrite, parallel=8)
    project.finish(numbered(200))

    def listing() -> float:
        start = perf_counter()
        said = project.loopdeck("list")
        took = perf_counter() - start
        if re.findall(r"will conflict with (task-\d+)", said) != ["task-0199", "task-0000"]:
            raise RuntimeError("the forecast is not the one conflict, of the first task with the last")
        return took * 1000

    yield under("list, with the forecast for 200 tasks in one file", median(listing() for _ in range(5)), "ms", 1000)


def worktrees(lab: Lab) -> Iterator[Figure]:
    started = lab.root / "started"
    maker = f'echo $EPOCHREALTIME >> "{started}"; {NAP.format(seconds=900)}'
    project = Project(lab, "large", files=large_tree(), maker=maker)
    serial = count()

    def ours() -> float:
        started.write_text("")
        os.sync()
        start = time()
        project.add(numbered(20, f"run-{next(serial)}"))
        wait_for("20 agents", lambda: len(started.read_text().split()) == 20)
        took = max(map(float, started.read_text().split())) - start
        project.stop()
        return took

    def theirs() -> float:
        os.sync()
        start = perf_counter()
        for name in numbered(20, f"plain-{next(serial)}"):
            lab.run(["git", "worktree", "add", "-q", "-b", name, lab.root / name], project.path)
        return perf_counter() - start

    if shutil.disk_usage(lab.root).free < 12e9:
        raise RuntimeError("this benchmark needs 12 GB of free disk")
    loopdeck, git = map(median, interleaved(3, ours, theirs))
    yield beside("20 worktrees of 20,000 files, to the last agent's start", loopdeck, "git", git, "s", 0.9)


def matching(_: Lab) -> Iterator[Figure]:
    command = ["cargo", "bench", "--quiet", "--locked", "--bench", "matching"]
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    found = re.search(r"(.*): median (\S+), .* target (\S+)", done.stdout)
    if not found:
        raise RuntimeError(f"the matching benchmark gave no figure: {done.stderr[-2000:]}")
    yield Figure(f"Matching {found[1]}", found[2], f"under {found[3]}", done.returncode == 0)
