"""One case on a framework: upload its inputs, call its binding, and fetch the outputs."""

from __future__ import annotations

import importlib
import traceback
from typing import Any, Callable, List, NamedTuple, Tuple

import numpy as np

from opfarm.cases.case import Case
from opfarm.suite.inputs import flattened, substituted
from opfarm.suite.layouts import GAP, Layout, placed
from opfarm.suite.reference.dtypes import NUMBER
from opfarm.worker.adapter import Adapter, Defect, Unengaged
from opfarm.worker.wire import Message

Answer = Tuple[Message, List[Any]]

_NUMBERS = int, float, complex, np.number, np.bool_
# Raised by a binding's own line, these are no framework's doing.
_SLIPS = NameError, KeyError, ZeroDivisionError, ModuleNotFoundError


class _Upload(NamedTuple):
    whole: Any  # with the gaps of its layout
    tensor: Any  # that, on the device
    view: Callable[[Any], Any]
    kept: Any  # an index of what the call must leave alone: all of it, or the gaps of an input that it changes

    def differs_from(self, after: Any) -> bool:
        if after.size != self.whole.size:
            return True
        before, after = self.whole[self.kept], after.reshape(self.whole.shape)[self.kept]
        return not ((before == after) | ((before != before) & (after != after))).all()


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
    case = _case(request)
    binding, module = case.op.bindings[request["binding"]], importlib.import_module(request["binding"])
    adapter.prepare(sum(array.nbytes for array in arrays))
    uploads: dict[str, _Upload] = {}
    tensors, leaves, widened = {}, case.leaves, case.widened

    def upload(name: str, array: Any, dtype: str, layout: Layout) -> Any:
        whole, view = placed(array, adapter.layout(layout))
        kept: Any = ...
        if name in case.changed:
            kept = ~placed(np.ones(array.shape, bool), adapter.layout(layout))[0]
            whole[kept] = GAP
        uploads[name] = _Upload(whole, adapter.tensor(whole, dtype), view, kept)
        return view(uploads[name].tensor)

    for (name, recipe), array in zip(case.inputs.items(), arrays):
        array, dtype = (array.astype("float32"), "float32") if name in widened else (array, case.dtype_of(name))
        tensors[name] = adapter.leaf(upload(name, array, dtype, recipe.layout), name in leaves)
    arguments = substituted(case.arguments, tensors)
    if "dtype" in arguments:
        arguments["dtype"] = adapter.dtype(arguments["dtype"])

    def call(*values: Any) -> list[Any]:
        try:
            result = binding(module, *values)
        except Exception as error:
            if _is_slip(error, binding):
                raise Defect(f"its binding raised {type(error).__name__}: {error}") from error
            raise
        return list(result) if isinstance(result, (tuple, list)) else [result]

    returned = flattened(adapter.run(call, list(arguments.values()), case.mode, case.dtype))
    # A write must reach the memory that the caller's tensor is a view of.
    changed = [
        uploads[name].view(uploads[name].tensor) if adapter.has_views else tensors[name] for name in case.changed
    ]
    outputs = changed + [x for x in returned if not any(x is tensors[name] for name in case.changed)]
    if not outputs or not all(adapter.is_tensor(x) or isinstance(x, _NUMBERS) for x in outputs):
        raise Defect("its binding returned something other than tensors and numbers")
    if case.mode == "backward":
        if any(position >= len(outputs) for position, _ in request["seeds"]):
            raise Defect("its binding returned fewer outputs than its reference")
        given = zip(request["seeds"], arrays[len(tensors) :])
        seeds = [upload(f"gradient {i}", array, dtype, case.gradient_layout) for (i, dtype), array in given]
        roots = [outputs[position] for position, _ in request["seeds"]]
        if any(isinstance(root, _NUMBERS) for root in roots):
            raise Defect("a number has no gradient; give the op modes=FORWARD, or pass it through constant()")
        outputs = adapter.gradients(roots, seeds, [tensors[name] for name in leaves])
    on_device = [x for x in outputs if not isinstance(x, _NUMBERS)]
    adapter.sync(on_device)
    peak, fallback = adapter.peak_bytes(), adapter.fallback(on_device)
    results = [(np.asarray(x), NUMBER) if isinstance(x, _NUMBERS) else adapter.array(x) for x in outputs]
    reply = {
        "end": "returned",
        "dtypes": [dtype for _, dtype in results],
        "fallback": fallback,
        "overwritten": [name for name, each in uploads.items() if each.differs_from(adapter.array(each.tensor)[0])],
        "peak": peak,
        "own": peak,
    }
    adapter.spoil(on_device)
    return reply, [array for array, _ in results]


def _case(request: Message) -> Case:
    try:
        op = getattr(importlib.import_module(request["op_file"]), request["case"]["op"])
        return Case.from_data(request["case"], op)
    except Exception as error:
        raise Defect(f"it or its op's file does not load in the stack: {type(error).__name__}: {error}") from error


def _is_slip(error: Exception, binding: Any) -> bool:
    """Whether the binding itself is at fault. A framework's C functions raise from the binding's line too."""
    in_own_line = traceback.extract_tb(error.__traceback__)[-1].filename == binding.__code__.co_filename
    pythons_own = str(error).startswith(("tuple index out of", "list index out of"))
    return str(error).startswith("module 'numpy") or (in_own_line and (isinstance(error, _SLIPS) or pythons_own))
