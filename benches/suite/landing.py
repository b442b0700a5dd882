"""Many approvals at once."""

import time
from collections.abc import Iterator

from .figures import Figure, beside
from .lab import Lab, Project, numbered

TASKS, BATCH = 48, 16


def approve_all(lab: Lab, name: str, batch: int, check: str = "true") -> tuple[float, int, int]:
    """The seconds that it took, the gates that ran and the tasks that landed."""
    gates, ids = lab.root / f"{name}-gates", numbered(TASKS)
    gate = f"test ! -e {gates} || {{ echo >> {gates} && /bin/sleep 1 && {check}; }}"
    project = Project(lab, name, maker='echo new > "$LOOPDECK_TASK"', gate=[gate], parallel=4)
    config = project.path / "loopdeck.toml"
    config.write_text(f"merge.batch = {batch}\n{config.read_text()}")
    project.finish(ids)
    gates.touch()
    start = time.perf_counter()
    lab.run([lab.binary, "approve", *ids], project.path, allowed=(0, 3))
    seconds = time.perf_counter() - start
    return seconds, len(gates.read_text()), sum(task["state"] == "merged" for task in project.tasks())


def merge_queue(lab: Lab) -> Iterator[Figure]:
    alone, _, _ = approve_all(lab, "alone", 1)
    seconds, gates, landed = approve_all(lab, "together", BATCH)
    what = f"{TASKS} approvals with a 1 s gate, in batches of {BATCH}"
    yield beside(what, seconds, "one by one", alone, "s", 0.2)
    yield Figure("Their gates", f"{gates}, and {landed} landed", "at most 6", gates <= 6 and landed == TASKS)
    _, gates, landed = approve_all(lab, "one-bad", BATCH, "! { test -e task-0000 && test -e task-0021; }")
    yield Figure("The same with one bad task", f"{landed} landed, in {gates} gates", "47 land", landed == TASKS - 1)
