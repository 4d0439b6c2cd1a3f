"""Conversion between times and regular time steps."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Clock:
    """A regular time axis on which step `i` is at `origin + i * step`."""

    origin: np.datetime64
    step: np.timedelta64

    def to_steps(self, times: np.ndarray | np.datetime64) -> np.ndarray:
        """Return the index of the step nearest each of `times`, with the same shape. Ties round up."""
        return (np.asarray(times) - self.origin + self.step // 2) // self.step

    def to_times(self, steps: np.ndarray) -> np.ndarray:
        """Return the datetime64 of each index in `steps`, with the same shape."""
        return self.origin + steps * self.step

    def to_time(self, step: int) -> np.datetime64:
        """Return the time of one step index."""
        return self.origin + step * self.step
