"""One case on a framework: upload its inputs, call its binding, and fetch the outputs."""

from __future__ import annotations

import importlib
import traceback
from typing import Any, Callable, List, Tuple

from opfarm.worker.adapter import Adapter, Defect, Unengaged
from opfarm.worker.layouts import laid_out
from opfarm.worker.wire import Message

Answer = Tuple[Message, List[Any]]

# Raised by a binding's own line, these are no framework's doing.
_SLIPS = NameError, KeyError, ZeroDivisionError, ModuleNotFoundError


def answer(adapter: Adapter, work: Callable[[], Answer]) -> Answer:
    """What `work` returns, or what it raised."""
    outputs: list[Any] = []
    try:
        reply, outputs = work()
    except Unengaged as error:
        reply = {"end": "unengaged", "error": str(error)}
    except Defect as error:
        reply = {"end": "defect", "error": str(error)}
    except Exception:
        reply = {"end": "raised", "error": traceback.format_exc()[-65536:]}
    adapter.release()
    if reply.get("peak"):
        reply["own"] = max(0, reply["peak"] - adapter.resident_bytes())
    return reply, outputs


def run_case(adapter: Adapter, request: Message, arrays: list[Any]) -> Answer:
    op = _op(request)
    binding = op.bindings[request["binding"]]
    module = importlib.import_module(request["binding"])
    adapter.prepare(sum(array.nbytes for array in arrays))
    arguments = op.arguments(op.samples[request["sample"]], request["dtype"])
    if "dtype" in arguments:
        arguments["dtype"] = adapter.dtype(arguments["dtype"])
    stored, leaves = {}, []

    def upload(name: str, array: Any, dtype: str, layout: str) -> Any:
        whole, view = laid_out(array, adapter.layout(layout))
        stored[name] = whole, adapter.tensor(whole, dtype)
        return view(stored[name][1])

    for (name, dtype, layout, differentiable), array in zip(request["inputs"], arrays):
        arguments[name] = adapter.leaf(upload(name, array, dtype, layout), differentiable)
        if differentiable:
            leaves.append(arguments[name])

    def call(*values: Any) -> list[Any]:
        try:
            result = binding(module, *values)
        except Exception as error:
            if _is_slip(error, binding):
                raise Defect(f"its binding raised {type(error).__name__}: {error}") from error
            raise
        return list(result) if isinstance(result, (tuple, list)) else [result]

    outputs = adapter.run(call, list(arguments.values()), request["mode"], request["dtype"])
    if not outputs or not all(map(adapter.is_tensor, outputs)):
        raise Defect("its binding returned something other than tensors")
    if request["mode"] == "backward":
        given = list(zip(request["seeds"], arrays[len(stored) :]))
        if any(position >= len(outputs) for position, *_ in request["seeds"]):
            raise Defect("its binding returned fewer outputs than its reference")
        seeds = [upload(f"gradient {i}", array, dtype, layout) for (i, dtype, layout), array in given]
        outputs = adapter.gradients([outputs[position] for position, *_ in request["seeds"]], seeds, leaves)
    adapter.sync(outputs)
    peak, fallback = adapter.peak_bytes(), adapter.fallback(outputs)
    results = [adapter.array(output) for output in outputs]
    reply = {
        "end": "returned",
        "dtypes": [dtype for _, dtype in results],
        "fallback": fallback,
        "overwritten": [name for name, (whole, x) in stored.items() if not _same(adapter.array(x)[0], whole)],
        "peak": peak,
        "own": peak,
    }
    adapter.spoil(outputs)
    return reply, [array for array, _ in results]


def _op(request: Message) -> Any:
    try:
        return getattr(importlib.import_module(request["module"]), request["op"])
    except Exception as error:
        raise Defect(f"its file does not load in the stack: {type(error).__name__}: {error}") from error


def _is_slip(error: Exception, binding: Any) -> bool:
    """Whether the binding itself is at fault. A framework's C functions raise from the binding's line too."""
    in_own_line = traceback.extract_tb(error.__traceback__)[-1].filename == binding.__code__.co_filename
    pythons_own = str(error).startswith(("tuple index out of", "list index out of"))
    return str(error).startswith("module 'numpy") or (in_own_line and (isinstance(error, _SLIPS) or pythons_own))


def _same(a: Any, b: Any) -> bool:
    a, b = a.ravel(), b.ravel()
    return bool(a.size == b.size and ((a == b) | ((a != a) & (b != b))).all())
