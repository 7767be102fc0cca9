"""Least and greatest values, in one pass."""

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import kernel


@kernel
def widen_extremes(cells: Array, lows: Array, highs: Array) -> None:
    """Lay `cells` out in lines as long as `lows`, and widen each place's range to hold them. NaN is passed over."""
    for start in range(0, len(cells), len(lows)):
        line = cells[start : start + len(lows)]
        for place in range(len(line)):
            value, low, high = line[place], lows[place], highs[place]
            lows[place] = value if value < low else low
            highs[place] = value if value > high else high
