"""A device kind with a compiler and no card, inside the stack: `devices/<kind>/no_card.py` has an instance, HOOKS."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from typing import Any, Callable, ContextManager, Mapping

from opfarm.worker.hooks import Hooks, Observed

NO_BACK_END = "Jittor was imported without its back end for this device"
MISFIT = "this Jittor needs"  # followed by a file that the installed release of a vendor's library does not have


class Absent(Exception):
    """This machine lacks a file that a vendor's library needs."""

    def __init__(self, library: str, file: str) -> None:
        super().__init__(file)
        self.library = library  # Jittor's name for it, which is CUDA's


class NoCardHooks(Hooks, ABC):
    runtime_prefix: str  # of the names of the runtime's functions
    library_builder: str  # the function of Jittor that builds the ops of one vendor's library

    def importing(self) -> ContextManager[None]:
        """Around the import."""
        return contextlib.nullcontext()

    @abstractmethod
    def build_library(self, build: Callable[..., None], name: str, *arguments: Any, **options: Any) -> None:
        """Call `build`, the `library_builder`, with the other arguments, or raise Absent."""

    @abstractmethod
    def has_loaded(self, compiler: Any) -> bool:
        """Whether `jittor.compiler` has taken this kind's back end."""

    def start_jittor(self, jt: Any, settings: Mapping[str, bool]) -> Observed:
        if not self.has_loaded(jt.compiler):
            raise RuntimeError(NO_BACK_END)
        jt.flags.use_cuda = 1
        return Observed({}, {}, {})
