"""Finds the values of a tensor that are only there to rule a place out, such as the -1e9 of a masked logit.

They are so large that, measured against them, any error of the other values looks like nothing.
"""

import numpy as np

SMALLEST_MASK = 900
"""Masks in use range from 1,000 to the largest float, and are often added to a small value."""
_SMALLEST_GAP = 10
"""How many times larger a mask is than every other value. Values that are merely large leave no such gap."""


def find_masks(values: np.ndarray) -> np.ndarray | None:
    """True at each mask among these floats, or None if they hold no mask."""
    magnitudes = np.abs(values)
    is_large = magnitudes >= SMALLEST_MASK
    if not is_large.any():
        return None
    largest_other = float(magnitudes.max(where=magnitudes < SMALLEST_MASK, initial=0))
    smallest_large = float(magnitudes[is_large].min())
    return is_large if smallest_large >= _SMALLEST_GAP * largest_other else None
