"""Calls that a chip without bfloat16, Inf and NaN gets wrong by design, and others that it has no excuse for."""

import os
from math import inf, nan
from pathlib import Path

import numpy as np

from opfarm.suite import FORWARD, Sample, full, normal, op, uniform

CALLS = {
    "right": lambda x: x + x,
    "slightly-off": lambda x: (x + x) * 1.001,
    "off-beside-an-overflow": lambda x: (x + x) * 1.1,
    "overflow-to-zero": lambda x: (x + x) * (x < 100),
    "overflow-to-one": lambda x: (x + x).masked_fill(x > 100, 1),
    "turned-around": lambda x: (x + x).masked_fill(x < -100, 65504),
}
ONE_LARGE = normal(3, 67).plant((0, 0), 6e4)


@op(
    [
        Sample("float32", x=normal(3, 67), call="right", dtypes=["float32"]),
        Sample("slightly-off", x=normal(3, 67), call="slightly-off", dtypes=["float32"]),
        Sample("bfloat16", x=normal(3, 67), call="right", dtypes=["bfloat16"]),
        Sample("own-dtype", x=normal(3, 67).typed("bfloat16"), call="right"),
        Sample("nan", x=normal(3, 67).plant((0, 0), nan), call="right"),
        Sample("off-beside-a-nan", x=normal(3, 67).plant((0, 0), nan), call="off-beside-an-overflow"),
        Sample("overflow-to-zero", x=ONE_LARGE, call="overflow-to-zero"),
        Sample("overflow-to-one", x=ONE_LARGE, call="overflow-to-one"),
        Sample("inf", x=normal(3, 67).plant((0, 0), -inf), call="right"),
        Sample("inf-turned-around", x=normal(3, 67).plant((0, 0), -inf), call="turned-around"),
        Sample("overflow", x=ONE_LARGE, call="right"),
        Sample("off-beside-an-overflow", x=ONE_LARGE, call="off-beside-an-overflow"),
    ],
    ["float16"],
    FORWARD,
)
def doubling(x, call):
    return x + x


doubling.bind(torch=lambda torch, x, call: CALLS[call](x))


@op([Sample("without-float32", x=uniform(3, 67))], ["float32"], FORWARD)
def compiled_in_half(x):
    return np.log1p(x)


compiled_in_half.bind(torch=lambda torch, x: torch.log1p(x))


@op([Sample("cache", x=full(3))], ["float32"], FORWARD)
def noting_the_cache(x):
    return x + x


def _noting_the_cache(torch, x):
    with open(Path(os.environ["SCRATCH"], "caches"), "a") as notes:
        print(os.environ["ACL_OP_COMPILER_CACHE_DIR"], file=notes)
    return x + x


noting_the_cache.bind(torch=_noting_the_cache)


MASKED = normal(3, 67).plant((0, slice(9)), -inf)


@op([Sample(name, x=MASKED, is_right=name == "masked") for name in ("masked", "masked-garbage")], ["float16"], FORWARD)
def masked_exp(x, is_right):
    return np.exp(x)


masked_exp.bind(torch=lambda torch, x, is_right: x.exp() if is_right else x.exp().masked_fill(x < -100, 123))
