#!/usr/bin/env python3
"""Plays `loopdeck demo` as its guide says, and makes the recording and the pictures in assets/screenshots.

    cargo build --release && scripts/record_demo.py target/release/loopdeck

Needs tmux, and what capture_to_png.py needs.
"""

import argparse
import os
import re
import subprocess
import time
from pathlib import Path

from capture_to_png import picture
from PIL import Image

PICTURES = Path(__file__).resolve().parent.parent / "assets/screenshots"
COLUMNS, LINES = 126, 32
# While the loops work, a second of the demo is this many milliseconds of the recording.
FAST = 280


class Demo:
    def __init__(self, program: Path) -> None:
        # Each screen, with the milliseconds that it is shown for.
        self.frames: list[tuple[str, int]] = []
        size = ["-x", str(COLUMNS), "-y", str(LINES)]
        self.tmux("new-session", "-d", *size, "env", "-u", "NO_COLOR", "COLORTERM=truecolor", str(program), "demo")

    def tmux(self, *args: str) -> str:
        command = ["tmux", "-u", "-L", f"loopdeck-recording-{os.getpid()}", "-f", "/dev/null", *args]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def shows(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.tmux("capture-pane", "-p")))

    def capture(self) -> str:
        return self.tmux("capture-pane", "-e", "-N", "-p")

    def until(self, pattern: str, caption: str | None = None) -> None:
        """With a caption, the wait is recorded."""
        deadline = time.monotonic() + 120
        while not self.shows(pattern):
            if time.monotonic() > deadline:
                raise SystemExit(f"the demo never showed {pattern}:\n{self.tmux('capture-pane', '-p')}")
            if caption:
                self.hold(caption, FAST)
            time.sleep(1 if caption else 0.05)

    def hold(self, caption: str, milliseconds: int = 2600) -> None:
        self.frames.append((f"{self.capture()}\x1b[0;1;30;43m{caption:^{COLUMNS}}\x1b[0m\n", milliseconds))

    def press(self, keys: str, then: str) -> None:
        self.tmux("send-keys", "-l", keys)
        self.until(then)

    def select(self, task: str) -> None:
        self.press("g", r" 1 of \d ")
        for row in range(2, 9):
            if self.shows(f"╭ {task} "):
                return
            self.press("j", rf" {row} of \d ")

    def save_picture(self, name: str) -> None:
        picture(self.capture(), "dark", 20).save(PICTURES / f"{name}.png", optimize=True)

    def save_recording(self) -> None:
        screens = [picture(screen, "dark", 14) for screen, _ in self.frames]
        # One palette for all, so that a frame stores only what has changed.
        sample = Image.new("RGB", (screens[0].width, screens[0].height * len(screens[::8])))
        for row, screen in enumerate(screens[::8]):
            sample.paste(screen, (0, row * screen.height))
        palette = sample.quantize(128, Image.Quantize.FASTOCTREE)
        first, *rest = (screen.quantize(palette=palette, dither=Image.Dither.NONE) for screen in screens)
        times = [milliseconds for _, milliseconds in self.frames]
        first.save(PICTURES / "demo.gif", save_all=True, append_images=rest, duration=times, loop=0, optimize=True)


def tell_the_story(demo: Demo) -> None:
    demo.until("Demo: ")
    demo.until("has a question", "Seven tasks, each in its own worktree")
    demo.select("opening-hours")
    demo.press("M", "Your answer")
    demo.press("Monday to Saturday, 9 to 18", "9 to 18")
    demo.hold("An agent asks rather than guess: M answers")
    demo.press("\r", "goes on with your answer")
    demo.select("csv-export")
    demo.until(r"csv-export.*thrashed", "BLOCKING is the count of blocking findings, round by round")
    demo.until(r"H rescues it: arbitrate")
    demo.save_picture("dashboard")
    demo.hold("Here each fix undoes the one before, so the loop is stopped")
    demo.press("H", "agent calls")
    demo.hold("H offers the remedy that fits")
    demo.press("\r", "arbitrating")
    demo.until(r"csv-export.*ready", "An arbiter decides, and the loop goes on")
    demo.hold("Rescued", 1800)
    demo.until("and then a lands", "The others finish")
    demo.select("discount-codes")
    demo.hold("This one converged: 4, 2, 1, 0")
    demo.select("low-stock")
    demo.press("\r\t<", "The verifier refuted")
    demo.hold("Here a verifier refuted one finding and proved another, and the proof now passes", 4000)
    demo.press("\x1b", " of 7 ")
    demo.press("*", "7 tasks marked")
    demo.press("a", "They land in this order")
    demo.hold("* marks them all, and a lands those that are ready")
    # The dashboard takes no answer that comes before a person could have read the question.
    time.sleep(1)
    demo.press("y", r"\d of \d landed")
    demo.hold("One batch, one gate, a commit for each", 4000)


def show_a_diff(demo: Demo) -> None:
    demo.press("\x1b", r"\A(?![\s\S]*esc close)")
    demo.press("T", 'theme = "dark"')
    demo.press("/discount\r", "╭ discount-codes")
    demo.press("d", "lib/discount.sh  new")
    demo.press("<<<", "Any prefix of a code")
    demo.press("}", "Expired codes still work")
    # Syntax colours and the end of any message follow by themselves, with no text to wait for.
    time.sleep(7)
    demo.save_picture("diff")


def main() -> None:
    parser = argparse.ArgumentParser(description="Record the demo, for the README.")
    parser.add_argument("program", type=Path, help="the loopdeck to run")
    demo, start = Demo(parser.parse_args().program.resolve()), time.monotonic()
    try:
        tell_the_story(demo)
        print(f"the story took {time.monotonic() - start:.0f} s")
        show_a_diff(demo)
    finally:
        demo.tmux("kill-server")
    demo.save_recording()


if __name__ == "__main__":
    main()
