"""Samples, and the figures that are made from them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

Sample = TypeVar("Sample")


@dataclass(frozen=True)
class Figure:
    measure: str
    value: str
    target: str
    met: bool

    def __str__(self) -> str:
        return f"  {'met' if self.met else 'MISSED':7} {self.measure}: {self.value} (target: {self.target})"


def amount(value: float, unit: str) -> str:
    return f"{value:.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def beside(measure: str, ours: float, peer: str, theirs: float, unit: str, limit: float) -> Figure:
    value = f"{amount(ours, unit)}, {peer} {amount(theirs, unit)}, {ours / theirs:.2f}x"
    return Figure(measure, value, f"{limit:g}x", ours <= limit * theirs)


def under(measure: str, value: float, unit: str, limit: float) -> Figure:
    return Figure(measure, amount(value, unit), f"under {limit:g} {unit}", value < limit)


def tenfold(measure: str, small: float, large: float, unit: str) -> Figure:
    value = f"{amount(small, unit)} to {amount(large, unit)}, {large / small:.1f}x"
    return Figure(measure, value, "10x", large <= 10 * small)


def p99(samples: Sequence[float]) -> float:
    return sorted(samples)[math.ceil(len(samples) * 0.99) - 1]


def interleaved(runs: int, *subjects: Callable[[], Sample]) -> list[list[Sample]]:
    """Each subject's samples. They take turns, in rotating order, so that a slow spell hits all alike."""
    samples: list[list[Sample]] = [[] for _ in subjects]
    for run in range(runs):
        for turn in range(len(subjects)):
            index = (run + turn) % len(subjects)
            samples[index].append(subjects[index]())
    return samples
