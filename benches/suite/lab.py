"""Scratch repositories with scripted agents, and the peers, all in an empty environment."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from .system import processes_of
from .terminal import Terminal

SMALL = {f"src/part_{n}.rs": f"pub fn part_{n}() -> u32 {{\n    {n}\n}}\n" for n in range(50)}

LAZYGIT_CONFIG = "disableStartupPopups: true\nupdate:\n  method: never\ngit:\n  autoFetch: false\n"

# The scripts are bash and use only its builtins, so that an agent costs one process.
EDIT = 'echo "round $LOOPDECK_ROUND" > "$LOOPDECK_TASK.txt"'
ANSWER = 'echo "$(< "$REVIEWS/$LOOPDECK_ROUND")"'
# Nobody writes to this pipe, so reading it sleeps.
NAP = 'read -r -t {seconds} <> "$SILENCE"'


def large_tree() -> dict[str, str]:
    return {f"src/{n // 100}/part_{n}.rs": f"// Part {n}\n" + "pub fn part() {}\n" * 60 for n in range(20_000)}


def review(findings: int) -> str:
    """A review with that many blocking findings. Those of a shorter review are among a longer one's."""
    listed = [
        {
            "severity": "SHOULD-FIX",
            "title": f"part_{n} ignores error code E{n:03}",
            "detail": f"When part_{n} fails with E{n:03}, its caller goes on with a stale value. Return the error.",
            "file": f"src/part_{n}.rs",
            "line": 2,
        }
        for n in range(findings)
    ]
    return json.dumps({"verdict": "REQUEST_CHANGES" if findings else "APPROVE", "findings": listed})


def write_files(root: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def wait_for(what: str, holds: Callable[[], object], patience: float = 600) -> None:
    deadline = time.monotonic() + patience
    while not holds():
        if time.monotonic() > deadline:
            raise RuntimeError(f"gave up waiting for {what}")
        time.sleep(0.05)


class Lab:
    """One benchmark's folder. Leaving it stops every loop that was started there."""

    def __init__(self, root: Path, binary: Path, tools: Path) -> None:
        self.root, self.binary, self.tools = root, binary, tools
        self.projects: list[Project] = []
        home, programs = root / "home", root / "bin"
        identity = "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n"
        write_files(home, {".gitconfig": identity, ".config/lazygit/config.yml": LAZYGIT_CONFIG})
        # Only these are on PATH, so that no real agent can be found.
        programs.mkdir()
        for name in ["git", "sh", "bash", "env", "cat", "cp", "which", "uname", "sed", "basename"]:
            if found := shutil.which(name):
                (programs / name).symlink_to(found)
        os.mkfifo(root / "silence")
        self.env = {
            "HOME": str(home),
            "PATH": str(programs),
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "SILENCE": str(root / "silence"),
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for project in self.projects:
            project.stop()
        wait_for("loopdeck's processes to end", lambda: not processes_of(self.binary), 60)

    def run(self, argv: Sequence[str | Path], cwd: Path, stdin: str = "", allowed: Sequence[int] = (0,)) -> str:
        done = subprocess.run(
            argv, check=False, cwd=cwd, env=self.env, input=stdin, capture_output=True, text=True, timeout=900
        )
        if done.returncode not in allowed:
            raise RuntimeError(f"{' '.join(map(str, argv))} exited with {done.returncode}: {done.stderr[-2000:]}")
        return done.stdout

    def script(self, name: str, body: str) -> Path:
        path = self.root / "bin" / name
        path.write_text(f"#!{self.root}/bin/bash\n{body}\n")
        path.chmod(0o755)
        return path

    def repository(self, name: str, files: Mapping[str, str] = SMALL) -> Path:
        path = self.root / name
        write_files(path, files)
        for command in ["init -q -b main", "add -A", "commit -q -m Start", "gc -q"]:
            self.run(["git", *command.split()], path)
        return path

    def lazygit(self, repository: Path) -> Terminal:
        return Terminal([self.tools / "env/bin/lazygit"], repository, self.env)

    def ralph_tui(self, repository: Path, stories: int) -> None:
        """Works through that many stories, calling whatever `claude` the lab has once for each."""
        listed = [
            {"id": f"S-{n}", "title": f"Story {n}", "description": "Do it", "priority": 1, "passes": False}
            for n in range(stories)
        ]
        (repository / "prd.json").write_text(json.dumps({"name": "bench", "userStories": listed}))
        shutil.rmtree(repository / ".ralph-tui", ignore_errors=True)
        program = [self.tools / "env/bin/bun", self.tools / "npm/node_modules/.bin/ralph-tui"]
        options = f"run --prd prd.json --no-setup --no-notify --headless --delay 0 --iterations {stories}"
        self.run([*program, *options.split()], repository)


class Project:
    """A repository whose tasks report `counts` blocking findings, round by round."""

    def __init__(
        self,
        lab: Lab,
        name: str,
        counts: Sequence[int] = (0,),
        *,
        files: Mapping[str, str] = SMALL,
        maker: str = EDIT,
        reviewer: str = ANSWER,
        gate: Sequence[str] = (),
        parallel: int = 100,
    ) -> None:
        self.lab, self.path = lab, lab.repository(name, files)
        self.store = self.path / ".git/loopdeck"
        reviews = lab.root / f"{name}-reviews"
        write_files(reviews, {str(number): review(count) for number, count in enumerate(counts, 1)})
        config = f"""
            agent = "maker"
            roles.review.agent = "reviewer"
            loop = {{ max_rounds = {len(counts)}, patience = 0 }}
            gate.commands = {json.dumps(list(gate))}
            limits.max_parallel = {parallel}
        """
        for role, body in [("maker", maker), ("reviewer", reviewer)]:
            config += f"""
                [agents.{role}]
                kind = "command"
                command = [{json.dumps(str(lab.script(f"{name}-{role}", body)))}]
                env.REVIEWS = {json.dumps(str(reviews))}
            """
        write_files(self.path, {"loopdeck.toml": config, ".git/info/exclude": "loopdeck.toml\n"})
        lab.projects.append(self)

    def loopdeck(self, *args: str, stdin: str = "") -> str:
        return self.lab.run([self.lab.binary, *args], self.path, stdin)

    def add(self, ids: Iterable[str]) -> None:
        self.loopdeck("add", "--file", "-", stdin=task_list(ids))

    def finish(self, ids: Sequence[str]) -> None:
        """Adds tasks and waits until they are clean and their runners have gone."""
        self.add(ids)
        self.loopdeck("wait", *ids)
        wait_for("the runners to leave", lambda: not processes_of(self.lab.binary))

    def tasks(self) -> list[dict[str, Any]]:
        return list(json.loads(self.loopdeck("list", "--json")))

    def stop(self) -> None:
        self.lab.run([self.lab.binary, "kill", "--all"], self.path, allowed=(0, 1))

    def dashboard(self) -> Terminal:
        return Terminal([self.lab.binary], self.path, self.lab.env)


def task_list(ids: Iterable[str]) -> str:
    return "".join(f'[[tasks]]\nid = "{id}"\ntitle = "Mend the parts for {id}"\n' for id in ids)


def numbered(count: int, prefix: str = "task") -> list[str]:
    return [f"{prefix}-{n:04}" for n in range(count)]


def with_history(lab: Lab, tasks: int) -> Project:
    """Ten real tasks of five rounds, half of them merged and half ready, and copies of those under new ids."""
    project = Project(lab, f"history-{tasks}", [7, 5, 3, 1, 0], gate=["true"])
    ids = numbered(tasks)
    real = ids[:10]
    project.finish(real)
    for id in real[::2]:
        project.loopdeck("approve", id)
    for number, id in enumerate(ids[10:]):
        original = real[number % 10]
        journal = (project.store / "tasks" / original / "journal.jsonl").read_text()
        # A copy must not name the workdir of its original.
        journal = journal.replace(original, id).replace("/work-", f"/{id}-work-")
        write_files(project.store / "tasks" / id, {"journal.jsonl": journal})
    # Listing also writes the cached rows that a real task would have left.
    whole = [task for task in project.tasks() if task["state"] in ("ready", "merged") and len(task["rounds"]) == 5]
    if len(whole) != tasks:
        raise RuntimeError(f"only {len(whole)} of {tasks} stored tasks can be read")
    os.sync()
    return project


def with_running_loops(lab: Lab, loops: int) -> Project:
    """That many agents, each printing 20 lines a second until it is stopped."""
    started = lab.root / f"started-{loops}"
    started.mkdir()
    chatter = f"""
        : > "{started}/$LOOPDECK_TASK"
        for ((n = 0; n < 20000; n++)); do
            echo "line $n: reading src/part_$((n % 50)).rs to see where its errors go" >&2
            {NAP.format(seconds=0.05)}
        done
    """
    project = Project(lab, f"running-{loops}", maker=chatter, parallel=loops)
    project.add(numbered(loops))
    wait_for("the agents to start", lambda: len(os.listdir(started)) == loops)
    return project
