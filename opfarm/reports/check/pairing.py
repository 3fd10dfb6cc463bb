"""Which two recorded stacks a check means: like with like."""

from collections.abc import Sequence
from typing import NamedTuple

from opfarm.reports.check.selector import Selector
from opfarm.runs.differences import differences
from opfarm.runs.matrix import could_be
from opfarm.runs.run import Header


class Pair(NamedTuple):
    old: Header
    new: Header


def candidates(selector: Selector, headers: Sequence[Header], is_target: bool) -> list[Header]:
    """A stack that did not start may be on record twice: partly observed, and whole from a day when it worked."""
    found = [header for header in headers if selector.selects(header)]
    for broken in (header for header in tuple(found) if header.setup_error and header in found):
        others = [header for header in found if header is not broken and not header.is_broken]
        working = [h for h in others if could_be(broken.stack, h.stack) and not (h.setup_error and broken.is_broken)]
        since = all(broken.runner == header.runner and broken.recency > header.recency for header in working)
        dropped = working if is_target and since and broken.is_broken else [broken] if working else []
        found = [header for header in found if header not in dropped]
    return found


def like_pairs(olds: Sequence[Header], news: Sequence[Header], across: bool, with_itself: bool) -> list[Pair]:
    """The pairs that no other choice of one side makes more alike. More than one means that the check is ambiguous."""
    pairs = [Pair(old, new) for old in olds for new in news if (old is new) == with_itself]
    pairs = [pair for pair in pairs if across or _same_hardware(*pair)]
    pairs = [pair for pair in pairs if pair.old.stack.framework == pair.new.stack.framework] or pairs
    pairs = [pair for pair in pairs if not any(header.stack.is_compile_only for header in pair)] or pairs
    pairs = [pair for pair in pairs if not pair.new.stack.is_headers_only] or pairs
    pairs = [pair for pair in pairs if not pair.old.stack.is_headers_only] or pairs
    pairs = [pair for pair in pairs if not all(header.setup_error for header in pair)] or pairs
    apart = [(pair, differences(*pair).keys()) for pair in pairs]
    return [
        pair
        for pair, parts in apart
        if not any(fewer < parts and (other.old is pair.old or other.new is pair.new) for other, fewer in apart)
    ]


def _same_hardware(old: Header, new: Header) -> bool:
    """An install that failed knows only the chip that was asked for: a family, or none."""
    if (old.stack.device, old.stack.is_compile_only) != (new.stack.device, new.stack.is_compile_only):
        return False
    return old.stack.chip == new.stack.chip or any(
        broken.setup_error and broken.stack.chip.lower() in ("", other.stack.chip.lower(), other.stack.family.lower())
        for broken, other in ((old, new), (new, old))
    )
