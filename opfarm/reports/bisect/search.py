"""A binary search that steps around releases with no answer, and assumes nothing about those it has not tried."""

from collections.abc import Callable
from itertools import pairwise


def find_change(count: int, is_like_first: Callable[[int], bool | None]) -> tuple[int, int]:
    """Two positions, the lower like the first and the higher not, with only unanswered ones between them.

    The last of the `count` positions is known to be unlike the first. `is_like_first` gives None for no answer.
    """
    tried = [0, count - 1]  # the two bounds, and the unanswered positions between them
    while True:
        # Unanswered releases come in stretches, so the middle of the widest gap is the likeliest to answer.
        low, high = max(pairwise(tried), key=lambda gap: gap[1] - gap[0])
        if high - low == 1:
            return tried[0], tried[-1]
        middle = (low + high) // 2
        tried = sorted([*tried, middle])
        if (answer := is_like_first(middle)) is not None:
            tried = [position for position in tried if (position >= middle if answer else position <= middle)]
