"""What a task gains from the checkouts and caches that earlier tasks left in the pool."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from datetime import datetime
from itertools import count
from pathlib import Path
from statistics import median
from time import perf_counter, time

from .figures import Figure, amount, beside, interleaved
from .lab import EDIT, Lab, Project, large_tree, wait_for, write_files
from .system import processes_of

GATE_TURNS = 3
LEAST_COLD_SECONDS = 20

CRATE = {
    ".gitignore": "/target\n",
    "Cargo.toml": """\
[package]
name = "orders"
version = "0.1.0"
edition = "2021"

[dependencies]
clap = { version = "=4.5.40", features = ["derive"] }
regex = "=1.11.1"
serde = { version = "=1.0.219", features = ["derive"] }
serde_json = "=1.0.140"
tokio = { version = "=1.45.1", features = ["full"] }
toml = "=0.8.23"
""",
    "src/lib.rs": """\
#[derive(clap::Parser, serde::Deserialize, serde::Serialize)]
pub struct Order {
    pub item: String,
}

pub async fn to_json(text: &str) -> Option<String> {
    tokio::task::yield_now().await;
    let order: Order = toml::from_str(text).ok()?;
    regex::Regex::new("^[a-z]+$").ok()?.find(&order.item)?;
    serde_json::to_string(&order).ok()
}
""",
    "tests/orders.rs": """\
#[tokio::test]
async fn converts() {
    assert_eq!(orders::to_json("item = 'tea'").await.unwrap(), r#"{"item":"tea"}"#);
}
""",
}

# The new test does not compile against a stale build of the library.
ADD_A_FUNCTION_AND_A_TEST = """
    name=${LOOPDECK_TASK//-/_}
    echo "pub fn $name() -> u32 { 1 }" >> src/lib.rs
    echo "#[test] fn works() { assert_eq!(orders::$name(), 1); }" > "tests/$name.rs"
"""


def as_the_caller(argv: list[str], cwd: Path) -> str:
    """Runs it with the caller's own environment, which knows the toolchain and the registry."""
    done = subprocess.run(argv, check=False, cwd=cwd, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(argv)} exited with {done.returncode}: {done.stderr[-2000:]}")
    return done.stdout


def fetched_crate(lab: Lab) -> dict[str, str]:
    """The crate's files, with a lock file. Gives the lab a cargo that builds them with no network."""
    seed, vendor = lab.root / "seed", lab.root / "vendor"
    write_files(seed, CRATE)
    sources = as_the_caller(["cargo", "vendor", "--respect-source-config", str(vendor)], seed)
    write_files(Path(lab.env["HOME"]), {".cargo/config.toml": sources})
    toolchain = Path(as_the_caller(["rustc", "--print", "sysroot"], seed).strip()) / "bin"
    for folder, names in [(toolchain, ["cargo", "rustc", "rustdoc"]), (None, ["cc", "ld"])]:
        for name in names:
            if not (found := shutil.which(name, path=folder)):
                raise RuntimeError(f"this benchmark needs {name}")
            (lab.root / "bin" / name).symlink_to(found)
    return {**CRATE, "Cargo.lock": (seed / "Cargo.lock").read_text()}


def land(project: Project, id: str) -> None:
    project.loopdeck("approve", id)
    wait_for("the runners to leave", lambda: not processes_of(project.lab.binary))


def warm_gate(lab: Lab) -> Iterator[Figure]:
    def until_ready(id: str) -> float:
        os.sync()
        start = perf_counter()
        project.add([id])
        project.loopdeck("wait", id)
        took = perf_counter() - start
        task = json.loads(project.loopdeck("show", id, "--json"))
        if (task["state"], task["rounds"][-1]["gate"], task["cautions"]) != ("ready", "passed", []):
            raise RuntimeError(f"{id} is not plainly ready: {task['summary']}, {task['cautions']}")
        wait_for("the runners to leave", lambda: not processes_of(lab.binary))
        return took

    def approved() -> float:
        id = f"task-{next(serial)}"
        took = until_ready(id)
        land(project, id)
        return took

    def cold() -> float:
        folder = lab.root / f"plain-{next(serial)}"
        os.sync()
        start = perf_counter()
        lab.run(["git", "worktree", "add", "-q", "-b", folder.name, folder], project.path)
        lab.run(["cargo", "test"], folder)
        return perf_counter() - start

    serial = count()
    files = fetched_crate(lab)
    project = Project(lab, "orders", files=files, maker=ADD_A_FUNCTION_AND_A_TEST, gate=["cargo test"], parallel=4)
    for _ in range(2):
        approved()
    warm, colds = interleaved(GATE_TURNS, approved, cold)
    peer = median(colds)
    least = LEAST_COLD_SECONDS
    yield Figure("Cold git worktree add and cargo test", amount(peer, "s"), f"{least} s or more", peer >= least)
    yield beside("Add to ready, the slowest from the third task on", max(warm), "cold", peer, "s", 0.3)
    # The first of these still finds the workdir of an approved task.
    _, *waiting = (until_ready(f"task-{next(serial)}") for _ in range(GATE_TURNS + 1))
    yield beside("The same, while earlier tasks wait unapproved", max(waiting), "cold", peer, "s", 0.3)


def setup_seconds(project: Project, id: str) -> float:
    """From the start of the task's first step, which makes its workdir, to the end of it."""
    lines = map(json.loads, (project.store / "tasks" / id / "journal.jsonl").read_text().splitlines())
    steps = [line for line in lines if any("step-started" in it or "step-ended" in it for it in line["events"])]
    start, end = (datetime.fromisoformat(line["at"]) for line in steps[:2])
    return (end - start).total_seconds()


def warm_workdir(lab: Lab) -> Iterator[Figure]:
    def ours() -> float:
        id = f"task-{next(serial)}"
        os.sync()
        start = time()
        project.finish([id])
        to_agent.append((float(started.read_text()) - start) * 1000)
        land(project, id)
        return setup_seconds(project, id) * 1000

    def theirs() -> float:
        folder = lab.root / f"plain-{next(serial)}"
        os.sync()
        start = perf_counter()
        lab.run(["git", "worktree", "add", "-q", "-b", folder.name, folder], project.path)
        return (perf_counter() - start) * 1000

    serial = count()
    to_agent: list[float] = []
    started = lab.root / "started"
    maker = f'echo $EPOCHREALTIME > "{started}"; {EDIT}'
    project = Project(lab, "large", files=large_tree(), maker=maker, gate=["true"], parallel=4)
    for _ in range(2):
        ours()
    loopdeck, git = map(median, interleaved(7, ours, theirs))
    whole = amount(median(to_agent[2:]), "ms")
    yield beside(f"A pooled workdir of 20,000 files ({whole} from add to the agent)", loopdeck, "git", git, "ms", 0.2)
