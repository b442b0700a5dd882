"""What Linux says of processes and files."""

import ctypes
import os
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import clock_gettime

IN_OPEN = 0x20
IN_Q_OVERFLOW = 0x4000


def cpu_seconds(pid: int) -> float:
    """Of all the process's threads, ended ones too. The clock's id is what clock_getcpuclockid(3) gives."""
    return clock_gettime((~pid << 3) | 2)


def children_cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def megabytes(pid: int, field: str, file: str = "status") -> float:
    found = re.search(rf"^{field}:\s+(\d+) kB", Path(f"/proc/{pid}/{file}").read_text(), re.MULTILINE)
    if not found:
        raise RuntimeError(f"process {pid} reports no {field}")
    return int(found[1]) * 1024 / 1e6


def processes_of(binary: Path) -> list[int]:
    pids = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (entry / "exe").readlink() == binary:
                pids.append(int(entry.name))
    return pids


@contextmanager
def files_opened_in(folders: Iterable[Path]) -> Iterator[set[Path]]:
    """Fills the set, on leaving, with the files that any process opened in those folders."""
    libc = ctypes.CDLL(None, use_errno=True)
    opened: set[Path] = set()
    with open(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0) as events:
        watched = {libc.inotify_add_watch(events.fileno(), bytes(folder), IN_OPEN): folder for folder in folders}
        if -1 in watched:
            raise RuntimeError(f"cannot watch {watched[-1]}: {os.strerror(ctypes.get_errno())}")
        yield opened
        while data := events.read(1 << 20):
            while data:
                watch, mask, _, length = struct.unpack_from("iIII", data)
                if mask & IN_Q_OVERFLOW:
                    raise RuntimeError("more files were opened than inotify could report")
                if name := data[16 : 16 + length].rstrip(b"\0"):
                    opened.add(watched[watch] / os.fsdecode(name))
                data = data[16 + length :]
