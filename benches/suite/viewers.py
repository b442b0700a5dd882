"""A huge diff and a huge log."""

import re
from collections.abc import Iterator
from functools import partial
from statistics import median

from .dashboard import lazygit_is_up, lists
from .figures import Figure, beside, interleaved, p99, tenfold, under
from .lab import EDIT, SMALL, Lab, Project
from .system import megabytes
from .terminal import Terminal

PAGE_DOWN, PAGE_UP = "\x06", "\x02"
# Each line of the diff and of the log has one of these.
MARK = re.compile(r"item_\d{7}")
# The longest wait that does not feel like a pause.
PAUSE_MS = 50


def source(lines: int, rewritten: bool) -> str:
    """Rewriting every fourth line gives a diff of five lines for every four."""

    def line(n: int) -> str:
        call = "checked_total" if rewritten and n % 4 == 0 else "total"
        return f'pub fn item_{n:07}(order: &Order) -> u64 {{ order.{call}("line {n}", {n % 97}) }}\n'

    return "".join(map(line, range(lines)))


def is_full(screen: str) -> bool:
    return len(MARK.findall(screen)) >= 20


def open_with(key: str, project: Project) -> tuple[float, float]:
    """The time from the key to a full screen, and the peak memory once the end has been seen."""
    with project.dashboard() as terminal:
        terminal.until(partial(lists, 1))
        took = open_viewer(terminal, key)
        move(terminal, "G" if key == "d" else "g")
        return took, megabytes(terminal.pid, "VmHWM")


def open_viewer(terminal: Terminal, key: str) -> float:
    terminal.settle(0.2)
    if key == "L":
        # The log opens at the last step, the review. The maker's step is two before it.
        for step in "L<":
            terminal.press(step)
            terminal.settle(0.2)
        key = "<"
    terminal.press(key)
    return terminal.until(is_full)


def move(terminal: Terminal, key: str) -> float:
    """The time until the last line on the screen is another."""
    terminal.settle(0.01)
    last = MARK.findall(terminal.text())[-1]
    terminal.press(key)
    terminal.listen_for_frame()
    return terminal.until(lambda screen: is_full(screen) and MARK.findall(screen)[-1] != last, quiet=0.005)


def scrolling(what: str, key: str, project: Project) -> Figure:
    from_start = "g" + PAGE_DOWN * 50 + "G" + PAGE_UP * 50
    with project.dashboard() as terminal:
        terminal.until(partial(lists, 1))
        open_viewer(terminal, key)
        times = [move(terminal, key) for key in ("G" if key == "d" else "") + from_start * 2]
    return under(f"Scrolling {what}, p99 from key to screen", p99(times), "ms", PAUSE_MS)


def growth(what: str, small: list[tuple[float, float]], large: list[tuple[float, float]]) -> Iterator[Figure]:
    for index, (measure, unit) in enumerate([("first screen", "ms"), ("peak RSS", "MB")]):
        before, after = (median(sample[index] for sample in samples) for samples in (small, large))
        yield tenfold(f"Ten times the {what}, {measure}", before, after, unit)


def diff(lab: Lab) -> Iterator[Figure]:
    def changed(diff_lines: int) -> Project:
        lines, new = diff_lines * 4 // 5, lab.root / f"new-{diff_lines}.rs"
        new.write_text(source(lines, rewritten=True))
        files = {**SMALL, "src/items.rs": source(lines, rewritten=False)}
        project = Project(lab, f"diff-{diff_lines}", files=files, maker=f'cp "{new}" src/items.rs')
        project.finish(["rewrite"])
        return project

    def theirs() -> tuple[float, float]:
        with lab.lazygit(worktree) as terminal:
            terminal.until(lazygit_is_up)
            terminal.settle(0.3)
            # The commits panel, which shows the task's commit.
            terminal.press("4")
            return terminal.until(is_full), megabytes(terminal.pid, "VmHWM")

    small, large = changed(5_000), changed(50_000)
    worktree = large.path / large.loopdeck("path", "rewrite").strip()
    tenth, ours, lazygit = interleaved(9, partial(open_with, "d", small), partial(open_with, "d", large), theirs)
    took, peer = median(took for took, _ in ours), median(took for took, _ in lazygit)
    yield beside("Key to first screen of a 50,000-line diff", took, "lazygit", peer, "ms", 0.7)
    yield scrolling("that diff", "d", large)
    yield from growth("diff", tenth, ours)


def log(lab: Lab) -> Iterator[Figure]:
    def printed(size_mb: int) -> Project:
        text = lab.root / f"output-{size_mb}"
        with text.open("w") as file:
            lines = (f"test item_{n:07} ... \x1b[32mok\x1b[0m ".ljust(99, ".") for n in range(size_mb * 10_000))
            file.writelines(f"{line}\n" for line in lines)
        project = Project(lab, f"log-{size_mb}", maker=f'cat "{text}" >&2; {EDIT}')
        project.finish(["chatter"])
        return project

    small, large = printed(10), printed(100)
    yield scrolling("a 100 MB log", "L", large)
    yield from growth("log", *interleaved(5, partial(open_with, "L", small), partial(open_with, "L", large)))
