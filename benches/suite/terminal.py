"""A program on a pseudo-terminal, with the time at which each screen appeared."""

import os
import re
import select
import signal
import struct
import subprocess
import termios
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from fcntl import ioctl
from pathlib import Path
from time import perf_counter
from typing import Self

import pyte

COLUMNS, LINES = 200, 50
PATIENCE = 60
# Programs wait for the answers to these, so a silent terminal would slow them.
ANSWERS = {b"\x1b[c": b"\x1b[?62;22c", b"\x1b[0c": b"\x1b[?62;22c", b"\x1b[6n": b"\x1b[1;1R"}
# pyte would print parts of these, and none of them draws.
UNKNOWN_TO_PYTE = re.compile(rb"\x1b\[[<=>?][\d;]*\$?[cmnpqu]|\x1b[P_].*?\x1b\\")


class Terminal:
    """Output is only time-stamped while the program is busy, and is interpreted once it has gone quiet."""

    def __init__(self, argv: Sequence[str | Path], cwd: Path, env: Mapping[str, str]) -> None:
        self._screen = pyte.Screen(COLUMNS, LINES)
        self._stream = pyte.ByteStream(self._screen)
        self._unseen: deque[tuple[float, bytes]] = deque()
        self._fd, far_end = os.openpty()
        ioctl(far_end, termios.TIOCSWINSZ, struct.pack("HHHH", LINES, COLUMNS, 0, 0))
        self._since = perf_counter()
        # A session's leader gets the first terminal that it opens as its own.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', os.ttyname(far_end), *argv],
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
        self._far_end = far_end
        self.pid = self._process.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._fd)
        os.close(self._far_end)

    def text(self) -> str:
        rows = (self._screen.buffer[y] for y in range(LINES))
        return "\n".join("".join([row[x].data for x in range(COLUMNS)]) for row in rows)

    def start_clock(self) -> None:
        self.settle(0)
        self._since = perf_counter()

    def press(self, key: str) -> None:
        self.start_clock()
        os.write(self._fd, key.encode())

    def settle(self, quiet: float) -> None:
        """Takes in output until there has been none for `quiet` seconds, or for a second at most."""
        self._listen(quiet)
        while self._unseen:
            self._show_next()

    def listen_for_frame(self) -> None:
        """Returns a moment after the next output has ended, and leaves that output to `until`."""
        select.select([self._fd], [], [], PATIENCE)
        self._listen(0.02)

    def until(self, shows: Callable[[str], object], quiet: float = 0.15) -> float:
        """Milliseconds from the start, or the last key, to the output that made `shows` true of the screen."""
        while perf_counter() < self._since + PATIENCE and self._process.poll() is None:
            self._listen(quiet)
            while self._unseen:
                at = self._show_next()
                if shows(self.text()):
                    return (at - self._since) * 1000
        raise RuntimeError(f"the awaited screen never came; the last was:\n{self.text()}")

    def _show_next(self) -> float:
        at, output = self._unseen.popleft()
        self._stream.feed(UNKNOWN_TO_PYTE.sub(b"", output))
        return at

    def _listen(self, quiet: float) -> None:
        end = perf_counter() + 1
        while perf_counter() < end and select.select([self._fd], [], [], quiet)[0]:
            output = os.read(self._fd, 1 << 16)
            self._unseen.append((perf_counter(), output))
            for question, answer in ANSWERS.items():
                if question in output:
                    os.write(self._fd, answer)
