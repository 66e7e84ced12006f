"""The geometry of a bar chart, in percentages of its drawing."""

from dataclasses import dataclass
from itertools import count

_BAR_SHARE = 0.66
_LEAST_HEIGHT = 1.5  # So that one error among a million still shows.


@dataclass(frozen=True)
class Bar:
    value: int
    x: float
    width: float
    height: float


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    ticks: dict[int, str]
    """The label at each distance from the top."""


def of(values: list[int]) -> Chart:
    tops = (step * 10**power for power in count() for step in (2, 4, 6, 8, 10))
    top = next(top for top in tops if top >= max(values))
    slot = 100 / len(values)
    bars = [
        Bar(
            value,
            round((index + (1 - _BAR_SHARE) / 2) * slot, 2),
            round(slot * _BAR_SHARE, 2),
            round(max(100 * value / top, _LEAST_HEIGHT), 2) if value else 0,
        )
        for index, value in enumerate(values)
    ]
    return Chart(bars, {0: _short(top), 50: _short(top // 2), 100: "0"})


def _short(value: int) -> str:
    for unit, letter in ((10**9, "bn"), (10**6, "m"), (10**3, "k")):
        if value >= unit:
            return f"{value / unit:g}{letter}"
    return str(value)
