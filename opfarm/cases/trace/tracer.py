"""Logs each distinct kernel call. It runs inside the traced program: Python 3.8+, torch 2.1+, and nothing of opfarm."""

from __future__ import annotations

import atexit
import contextlib
import json
import threading
from functools import lru_cache
from typing import Any, Callable, Iterator

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

_BACK_ENDS = {"cpu": "CPU", "cuda": "CUDA", "privateuseone": "PrivateUse1"}
_COMPOSITE = "CompositeImplicitAutograd"


class CallTracer(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, note: Callable[[tuple[Any, ...]], None]) -> None:
        super().__init__()
        self.note = note

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first op would import the compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not isinstance(func, torch._ops.OpOverload) or _is_view(func):
            return func(*args, **kwargs)
        if _is_composite(func):  # under inference_mode these arrive whole
            with self, _autocast_for_parts(func, _tensors(args)):
                return func._op_dk(getattr(torch._C.DispatchKey, _COMPOSITE), *args, **kwargs)
        result = None
        try:
            result = func(*args, **kwargs)
            return result
        finally:  # the call that fails matters most
            named = {**{spec.name: value for spec, value in zip(func._schema.arguments, args)}, **kwargs}
            call = _described(func._schema.name, named, result)
            if call:
                self.note(call)


@lru_cache(maxsize=None)
def _is_composite(func: Any) -> bool:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    name = func.name()
    if not (torch._C._dispatch_has_kernel(name) and has_kernel(name, _COMPOSITE)):
        return False
    return not any(has_kernel(name, back_end) for back_end in _BACK_ENDS.values())


@lru_cache(maxsize=None)
def _is_view(func: Any) -> bool:
    return (_aliases(func) or torch.Tag.inplace_view in func.tags) and not _is_composite(func)


def _aliases(func: Any) -> bool:
    return any(result.alias_info and not result.alias_info.is_write for result in func._schema.returns)


def _in_autocast() -> bool:
    """Its own flag is off this far down."""
    torch.autocast_increment_nesting()
    return bool(torch.autocast_decrement_nesting())


@contextlib.contextmanager
def _autocast_for_parts(func: Any, inputs: list[Any]) -> Iterator[None]:
    """As without the tracer, autocast applies to a composite's parts unless it has a rule for the whole."""
    with contextlib.ExitStack() as stack:
        if inputs and _in_autocast() and not _aliases(func):
            stack.enter_context(torch.overrides.enable_reentrant_dispatch())
            back_end = _BACK_ENDS.get(inputs[0].device.type, "PrivateUse1")
            if torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), f"Autocast{back_end}"):
                stack.enter_context(torch._C._DisableAutocast())
        yield


def _tensors(values: Any) -> list[Any]:
    flat = (item for value in values for item in (value if isinstance(value, (list, tuple)) else [value]))
    return [item for item in flat if isinstance(item, torch.Tensor)]


def _described(name: str, arguments: dict[str, Any], result: Any) -> tuple[Any, ...] | None:
    """The fields of a `KernelCall`, or None for a call that touches no data."""
    inputs = _tensors(value for key, value in arguments.items() if key != "condition")
    tensors = inputs or _tensors([result])
    if not tensors or all(x.is_meta for x in tensors):
        return None
    floats = [x for x in tensors if x.is_floating_point() or x.is_complex()]
    deciding = [x for x in floats if x.dim()] or floats or tensors[:1]
    asked = arguments.get("dtype")
    dtypes = [asked] if isinstance(asked, torch.dtype) else [x.dtype for x in deciding]
    return (
        name,
        tuple(dict.fromkeys(str(dtype).rpartition(".")[2] for dtype in dtypes)),
        tensors[0].dim(),
        tuple(key for key, value in arguments.items() if value is True),
        _in_autocast(),
        torch.is_grad_enabled() and any(x.requires_grad for x in inputs),
        torch._C._current_graph_task_id() != -1,
    )


def start(log: str) -> None:
    """Record this thread and those started later. Autograd's threads and forked children inherit the mode."""
    seen = set()

    def note(call: tuple[Any, ...]) -> None:
        if call not in seen:  # written at once, as the program may die at any moment
            seen.add(call)
            with contextlib.suppress(FileNotFoundError), open(log, "a") as file:  # a daemon may outlive the trace
                file.write(json.dumps(call) + "\n")

    for tracer in ("trace", "trace_module", "_get_trace_graph"):  # under any mode, TorchScript's tracer misses ops
        setattr(torch.jit, tracer, _disable_current_modes()(getattr(torch.jit, tracer)))

    thread: Any = threading.Thread
    bootstrap = thread._bootstrap_inner

    def recorded_bootstrap(self: Any) -> None:
        with CallTracer(note):
            bootstrap(self)

    thread._bootstrap_inner = recorded_bootstrap
    tracer = CallTracer(note).__enter__()
    if threading.current_thread() is threading.main_thread():
        atexit.register(tracer.__exit__, None, None, None)
