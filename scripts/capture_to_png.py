#!/usr/bin/env python3
"""Draws a terminal screen, as `tmux capture-pane -e -N -p` prints it, as a PNG.

    tmux capture-pane -e -N -p | scripts/capture_to_png.py screen.png --palette light

Needs Pillow and wcwidth (pip), and the DejaVu fonts.
"""

from __future__ import annotations

import argparse
import re
import sys
from dataclasses import dataclass, replace
from functools import cache

from PIL import Image, ImageDraw, ImageFont
from wcwidth import wcwidth

Rgb = tuple[int, int, int]

# Foreground, background, then the sixteen colours.
PALETTES = {
    "dark": "d4d8e0 16181d 2a2e37 ef6b73 8ccf7e e5c07b 67aaf0 c68aee 5cc6d0 c0c5ce"
    " 666d7a ff8790 a3e596 f5d595 86bfff d9a6fa 7adbe4 ffffff",
    "light": "24292f ffffff 24292f cf222e 1a7f37 9a6700 0969da 8250df 1b7c83 d0d7de"
    " 6e7781 a40e26 116329 7d4e00 218bff a475f9 3192aa f6f8fa",
}
# Box-drawing characters are drawn by hand, so that they join: the weight of the arms that go
# left, right, up and down.
WEIGHTS = "1100 0011 0101 1001 0110 1010 0111 1011 1101 1110 1111 2200 0022 0101 1001 0110 1010"
ARMS = dict(zip("─│┌┐└┘├┤┬┴┼━┃╭╮╰╯", WEIGHTS.split(), strict=True))
SEQUENCE = re.compile(r"\x1b\[([0-9;:]*)m|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|(.)")
SWITCHES = {1: "bold", 2: "dim", 3: "italic", 4: "underline", 7: "reverse", 9: "struck"}


@dataclass(frozen=True)
class Pen:
    fg: int | Rgb | None = None
    bg: int | Rgb | None = None
    bold: bool = False
    dim: bool = False
    italic: bool = False
    underline: bool = False
    reverse: bool = False
    struck: bool = False


@dataclass
class Cell:
    column: int
    row: int
    width: int
    text: str
    pen: Pen


def inked(pen: Pen, code: int, colour: int | Rgb | None) -> Pen:
    return replace(pen, fg=colour) if code // 10 in (3, 9) else replace(pen, bg=colour)


def restyled(pen: Pen, parameters: str) -> Pen:
    codes = iter(int(code.split(":")[0] or 0) for code in parameters.split(";"))
    for code in codes:
        if code == 0:
            pen = Pen()
        elif code in SWITCHES:
            pen = replace(pen, **{SWITCHES[code]: True})
        elif code == 22:
            pen = replace(pen, bold=False, dim=False)
        elif code - 20 in SWITCHES:
            pen = replace(pen, **{SWITCHES[code - 20]: False})
        elif code in (38, 48, 58):
            colour = next(codes) if next(codes) == 5 else (next(codes), next(codes), next(codes))
            pen = pen if code == 58 else inked(pen, code, colour)
        elif code in (39, 49):
            pen = inked(pen, code, None)
        elif code // 10 in (3, 4, 9, 10):
            pen = inked(pen, code, code % 10 + (8 if code >= 90 else 0))
    return pen


def parse(lines: list[str]) -> list[Cell]:
    cells: list[Cell] = []
    pen = Pen()
    for row, line in enumerate(lines):
        column = 0
        for match in SEQUENCE.finditer(line):
            parameters, character = match.groups()
            if parameters is not None:
                pen = restyled(pen, parameters)
            elif character and (width := wcwidth(character)) > 0:
                cells.append(Cell(column, row, width, character, pen))
                column += width
            elif character and cells:
                cells[-1].text += character
    return cells


def mix(a: Rgb, b: Rgb, share_of_a: float) -> Rgb:
    red, green, blue = (round(x * share_of_a + y * (1 - share_of_a)) for x, y in zip(a, b))
    return red, green, blue


def resolve(colour: int | Rgb | None, default: Rgb, sixteen: list[Rgb]) -> Rgb:
    if not isinstance(colour, int):
        return colour or default
    if colour < 16:
        return sixteen[colour]
    if colour >= 232:
        grey = 8 + 10 * (colour - 232)
        return grey, grey, grey
    levels, cube = (0, 95, 135, 175, 215, 255), colour - 16
    return levels[cube // 36], levels[cube // 6 % 6], levels[cube % 6]


@cache
def font(text: str, bold: bool, italic: bool, size: int) -> ImageFont.FreeTypeFont:
    """The first font that has a shape for `text`."""
    style = "Bold" * bold + "Oblique" * italic
    names = [f"DejaVuSansMono{'-' * bool(style)}{style}", "DejaVuSansMono", "DejaVuSans"]
    fonts = [ImageFont.truetype(f"{name}.ttf", size) for name in names]
    shaped = (f for f in fonts if bytes(f.getmask(text)) != bytes(f.getmask("\U0010fffd")))
    return next(shaped, fonts[0])


def draw_shape(draw: ImageDraw.ImageDraw, text: str, box: tuple[int, ...], fg: Rgb, bg: Rgb) -> bool:
    """Lines and blocks fill their cell exactly, which a font's do not."""
    left, top, right, bottom = box
    width, height = right - left + 1, bottom - top + 1
    if text in ARMS:
        x, y = left + width // 2, top + height // 2
        for weight, end in zip(ARMS[text], [(left, y), (right, y), (x, top), (x, bottom)]):
            if weight != "0":
                draw.line([(x, y), end], fg, max(1, width // 8) * (2 * int(weight) - 1))
    elif "▁" <= text <= "█":
        draw.rectangle((left, bottom + 1 - height * (ord(text) - 0x2580) // 8, right, bottom), fg)
    elif "▉" <= text <= "▏":
        draw.rectangle((left, top, left + width * (0x2590 - ord(text)) // 8, bottom), fg)
    elif text in "░▒▓":
        draw.rectangle(box, mix(fg, bg, ("░▒▓".index(text) + 1) / 4))
    elif text == "▚":
        x, y = left + width // 2, top + height // 2
        draw.rectangle((left, top, x - 1, y - 1), fg)
        draw.rectangle((x, y, right, bottom), fg)
    else:
        return False
    return True


def picture(capture: str, palette: str, size: int) -> Image.Image:
    colours = [(int(c[:2], 16), int(c[2:4], 16), int(c[4:], 16)) for c in PALETTES[palette].split()]
    ink, paper, *sixteen = colours
    lines = capture.removesuffix("\n").split("\n")
    cells = parse(lines)
    across, down = round(size * 0.602), round(size * 1.3)
    columns = max((cell.column + cell.width for cell in cells), default=1)
    image = Image.new("RGB", (columns * across + 2 * size, len(lines) * down + 2 * size), paper)
    draw = ImageDraw.Draw(image)
    placed = []
    for cell in cells:
        fg, bg = resolve(cell.pen.fg, ink, sixteen), resolve(cell.pen.bg, paper, sixteen)
        fg = mix(fg, bg, 0.6) if cell.pen.dim else fg
        fg, bg = (bg, fg) if cell.pen.reverse else (fg, bg)
        left, top = size + cell.column * across, size + cell.row * down
        box = (left, top, left + cell.width * across - 1, top + down - 1)
        draw.rectangle(box, bg)
        placed.append((cell, box, fg, bg))
    for cell, box, fg, bg in placed:
        left, top, right, bottom = box
        if cell.text != " " and not draw_shape(draw, cell.text, box, fg, bg):
            face = font(cell.text, cell.pen.bold, cell.pen.italic, size)
            draw.text(((left + right + 1) / 2, top + size), cell.text, fg, face, anchor="ms")
        for drawn, y in ((cell.pen.underline, bottom - 1), (cell.pen.struck, top + down // 2)):
            if drawn:
                draw.line([(left, y), (right, y)], fg)
    return image


def main() -> None:
    parser = argparse.ArgumentParser(description="Draw a captured terminal screen as a PNG.")
    parser.add_argument("output", help="the PNG to write; the capture is read from stdin")
    parser.add_argument("--palette", choices=PALETTES, default="dark")
    parser.add_argument("--size", type=int, default=15, help="font size in pixels")
    options = parser.parse_args()
    capture = sys.stdin.buffer.read().decode(errors="replace")
    picture(capture, options.palette, options.size).save(options.output, optimize=True)


if __name__ == "__main__":
    main()
