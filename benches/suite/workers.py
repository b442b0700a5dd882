"""Steps over ssh, to a real sshd on this machine's loopback."""

import json
import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from statistics import median
from time import perf_counter

from .figures import Figure, amount, beside, interleaved
from .lab import Lab, Project, large_tree, numbered, wait_for

HOSTS = [f"host-{number}" for number in range(4)]
TURNS, GATES = 9, 8
ADDED_MS = 150


@contextmanager
def sshd(lab: Lab) -> Iterator[None]:
    """One server stands for all the hosts, each with a home and a connection of its own."""
    ssh, keygen, server = shutil.which("ssh"), shutil.which("ssh-keygen"), shutil.which("sshd", path="/usr/sbin")
    if not (ssh and keygen and server):
        raise RuntimeError("this benchmark needs OpenSSH's client and server")
    root = lab.root
    lab.run([keygen, "-q", "-t", "ed25519", "-N", "", "-f", root / "key"], root)
    probes = [socket.create_server(("127.0.0.1", 0)) for _ in HOSTS]
    ports = {host: probe.getsockname()[1] for host, probe in zip(HOSTS, probes, strict=True)}
    for probe in probes:
        probe.close()
    (root / "sshd.conf").write_text(
        f"HostKey {root}/key\nAuthorizedKeysFile {root}/key.pub\nStrictModes no\nPidFile none\n"
        + "".join(f"ListenAddress 127.0.0.1:{port}\n" for port in ports.values())
        + "".join(
            f"Match LocalPort {port}\nSetEnv HOME={root}/{host} PATH={root}/bin\n"
            for host, port in ports.items()
        )
    )
    (root / "known-hosts").write_text(f"* {(root / 'key.pub').read_text()}")
    (root / "ssh.conf").write_text(
        f"HostName 127.0.0.1\nIdentityFile {root}/key\nUserKnownHostsFile {root}/known-hosts\n"
        + "".join(f"Host {host}\nPort {port}\n" for host, port in ports.items())
    )
    lab.script("ssh", f'exec {ssh} -F {root}/ssh.conf "$@"')
    (root / "bin/loopdeck").symlink_to(lab.binary)
    for host in HOSTS:
        (root / host).mkdir()
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    log = root / "sshd.log"
    with subprocess.Popen([server, "-D", "-f", root / "sshd.conf", "-E", log]) as running:
        try:
            wait_for("sshd", lambda: log.exists() and log.read_text().count("listening") == len(HOSTS), 20)
            yield
        finally:
            running.terminate()
            for socket_file in lab_sockets(lab):
                subprocess.run([ssh, "-S", socket_file, "-O", "exit", "any"], check=False, capture_output=True)


def lab_sockets(lab: Lab) -> list[str]:
    """Those of the connections that loopdeck kept for this lab's user."""
    state = f"{lab.env['HOME']}/.local/state/loopdeck"
    start = lab.run(["git", "hash-object", "--stdin"], lab.root, state)[:8]
    folder = f"/tmp/loopdeck-ssh-{os.getuid()}"
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return [f"{folder}/{name}" for name in names if name.startswith(start)]


def with_worker(project: Project, hosts: list[str], keys: str) -> None:
    """`keys` are a preset, "remote", that sends steps to one slot on each of the hosts."""
    config = project.path / "loopdeck.toml"
    config.write_text(f"""{config.read_text()}
        [workers.farm]
        kind = "ssh"
        hosts = {json.dumps(hosts)}
        max_parallel = {len(hosts)}
        send_env = ["REVIEWS"]
        [presets.remote]
        {keys}
    """)


def step_times(project: Project, id: str) -> dict[str, float]:
    """Each step's milliseconds, from its start to its end in the journal."""
    times, started = {}, ("", datetime.now(UTC))
    for line in (project.store / "tasks" / id / "journal.jsonl").read_text().splitlines():
        record = json.loads(line)
        at = datetime.fromisoformat(record["at"])
        for event in filter(lambda it: isinstance(it, dict), record["events"]):
            if "step-started" in event:
                started = (event["step-started"]["kind"], at)
            elif "step-ended" in event:
                times[started[0]] = (at - started[1]).total_seconds() * 1000
    return times


def warm_step(lab: Lab) -> Iterator[Figure]:
    def task(preset: str) -> dict[str, float]:
        id = f"task-{next(serial)}"
        os.sync()
        project.loopdeck("run", "Mend the parts", "--id", id, "--preset", preset)
        project.loopdeck("reject", id, "--discard")
        return step_times(project, id)

    project, serial = Project(lab, "large", files=large_tree(), gate=["true"]), count()
    roles = 'roles = { implement.worker = "farm", review.worker = "farm" }'
    with_worker(project, HOSTS[:1], f'gate.worker = "farm"\n{roles}')
    with sshd(lab):
        turns = interleaved(2 + TURNS, lambda: task("default"), lambda: task("remote"))
    for step in ["gate", "review", "implement"]:
        here, there = (median(times[step] for times in samples[2:]) for samples in turns)
        value = f"{there - here:+.0f} ms: {amount(there, 'ms')}, here {amount(here, 'ms')}"
        yield Figure(f"A warm {step} step over ssh, 20,000 files", value, f"+{ADDED_MS} ms", there - here <= ADDED_MS)


def spread(lab: Lab) -> Iterator[Figure]:
    def seconds(hosts: list[str]) -> float:
        project = Project(lab, f"on-{len(hosts)}", gate=["/bin/sleep 2"])
        with_worker(project, hosts, 'gate.worker = "farm"')
        config = project.path / "loopdeck.toml"
        config.write_text(f'preset = "remote"\n{config.read_text()}')
        project.finish(numbered(len(hosts), "warm"))
        start = perf_counter()
        project.finish(numbered(GATES))
        return perf_counter() - start

    with sshd(lab):
        four, one = seconds(HOSTS), seconds(HOSTS[:1])
    yield beside(f"{GATES} gates of 2 s on four one-slot hosts", four, "on one", one, "s", 0.35)
