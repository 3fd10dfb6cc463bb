"""From a program's kernel calls to the suite's ops, and what is left over."""

import importlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opfarm.cases.case import cases_of
from opfarm.cases.catalogue import Catalogue
from opfarm.cases.trace.program import KernelCall
from opfarm.cases.workload import Call
from opfarm.suite.reference.dtypes import HALVES

aten = importlib.import_module("opfarm.ops.aten")


@dataclass(frozen=True)
class Coverage:
    """Kernels go by PyTorch's names. Overloads count as one, and so do `add` and `add_`."""

    calls: list[Call]
    covered: list[str]
    missing: list[str]
    other_dtypes: list[str]  # covered kernels, each with a dtype in which it is not
    not_counted: list[str]  # they compute nothing

    @property
    def uncovered(self) -> list[str]:
        return sorted([*self.missing, *self.other_dtypes])


def coverage_of(kernel_calls: Sequence[KernelCall], catalogue: Catalogue) -> Coverage:
    offered = {Call(op.name, case.dtype, case.mode) for op in catalogue.ops.values() for case in cases_of(op)}
    op_modes = {(call.op, call.mode) for call in offered}
    has_backward = any(call.in_backward for call in kernel_calls)
    calls: set[Call] = set()
    seen, missing, gaps = set(), set(), set()
    for call in kernel_calls:
        kernel = kernel_name(call.name)
        seen.add(kernel)
        if kernel in aten.NOT_COMPUTE:
            continue
        ops, mode = aten.exercised_by(kernel, call.rank, call.switches)
        if not any((op, mode) in op_modes for op in ops):
            missing.add(kernel)
        for dtype in call.dtypes:
            if not any(Call(op, dtype, mode) in offered for op in ops):
                gaps.add((kernel, dtype))
            calls.update(Call(op, dtype, m) for op in ops for m in (mode, *_more_modes(call, dtype, has_backward)))
    return Coverage(
        calls=sorted(calls & offered),
        covered=sorted(seen - missing - aten.NOT_COMPUTE),
        missing=sorted(missing),
        other_dtypes=[f"{kernel} ({dtype})" for kernel, dtype in sorted(gaps) if kernel not in missing],
        not_counted=sorted(seen & aten.NOT_COMPUTE),
    )


def kernel_name(name: str) -> str:
    return name.removeprefix("aten::") if name.endswith("__") else name.removeprefix("aten::").removesuffix("_")


def _more_modes(call: KernelCall, dtype: str, has_backward: bool) -> Iterator[str]:
    """They count only where the op has such cases."""
    if call.needs_gradient and has_backward:
        yield "backward"
    if call.in_autocast and dtype in HALVES:
        yield "autocast"
    if dtype in HALVES and "float32" in call.dtypes:
        yield "mixed"
