"""What all the stacks and workers of one engine share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from opfarm.cases.catalogue import Catalogue
from opfarm.engine.card_locks import CardLocks
from opfarm.engine.reference_cache import ReferenceCache


@dataclass(frozen=True)
class Resources:
    catalogue: Catalogue
    case_timeout: float
    compile_shim: bool | None  # None leaves it to Jittor's release
    say: Callable[[str], None]
    references: ReferenceCache = field(default_factory=ReferenceCache)
    cards: CardLocks = field(default_factory=CardLocks)
    closed: threading.Event = field(default_factory=threading.Event)
