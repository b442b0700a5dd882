"""Watching work in progress, and many repositories at once."""

import os
import re
import shutil
from collections.abc import Iterator
from functools import partial
from statistics import median

from .dashboard import idle_figures, lazygit_is_up, lists
from .figures import Figure, beside, interleaved, under
from .lab import Lab, Project, large_tree, wait_for, with_history
from .terminal import Terminal

REPOSITORIES, TASKS = 20, 100


def live_diff(lab: Lab) -> Iterator[Figure]:
    waiting, go = lab.root / "waiting", lab.root / "go"
    os.mkfifo(go)
    edits = 'while read -r -u 3 n; do echo "// edit $n." >> "src/$n/part_${n}00.rs"; done'
    project = Project(lab, "shop", files=large_tree(), maker=f'exec 3<> "{go}"; : > "{waiting}"; {edits}')
    project.add(["task"])
    wait_for("the maker", waiting.exists)
    os.sync()
    times = []
    with project.dashboard() as terminal:
        terminal.until(partial(lists, 1))
        terminal.press("d")
        # Each file sorts before the last, so that it comes into view.
        for n in range(199, 178, -1):
            terminal.settle(0.3)
            terminal.start_clock()
            go.write_text(f"{n}\n")
            times.append(terminal.until(re.compile(rf"// edit {n}\.").search, quiet=0.05))
    yield under("An agent's edit to the open live diff, 20,000 files, slowest of 21", max(times), "ms", 1000)


def all_repos(lab: Lab) -> Iterator[Figure]:
    project = with_history(lab, TASKS)
    for number in range(1, REPOSITORIES):
        copy = shutil.copytree(project.path, lab.root / f"copy-{number}", symlinks=True)
        # Listing puts it among the user's repositories, and writes its cached rows.
        lab.run([lab.binary, "list"], copy)
    os.sync()
    shown = partial(lists, REPOSITORIES * TASKS // 2)

    def dashboard() -> Terminal:
        return Terminal([lab.binary, "--all-repos"], project.path, lab.env)

    def ours() -> float:
        with dashboard() as terminal:
            return terminal.until(shown)

    def theirs() -> float:
        with lab.lazygit(project.path) as terminal:
            return terminal.until(lazygit_is_up)

    loopdeck, lazygit = map(median, interleaved(11, ours, theirs))
    what = f"{REPOSITORIES} repositories of {TASKS} tasks"
    yield beside(f"First frame with rows, {what}", loopdeck, "lazygit", lazygit, "ms", 1)
    yield idle_figures(lab, project, dashboard, shown, what)[0]
