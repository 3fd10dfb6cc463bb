"""Every kind of call that a case can hold. A sample named `wrong-...` has a binding that errs in that way."""

import numpy as np

from opfarm.suite import FORWARD, HALVES, Complex, Sample, cast, cycle, indices, integers, normal, op, uniform

OVERLAPPING, SPARSE = normal(4, 5).with_strides(2, 1), normal(4, 5).with_strides(1, 7, offset=3)


@op([Sample("mixed", xs=[normal(2, 5), SPARSE, normal(1, 5).typed("float16").fixed()])], ["float32"])
def joined(xs):
    return np.concatenate(xs, 0)


joined.bind(torch=lambda torch, xs: torch.cat(xs, 0))


@op([Sample("gap", x=normal(4, 5), where=[None, indices(3, below=5)])], ["float32"])
def picked(x, where):
    return x[:, where[1]]


picked.bind(torch=lambda torch, x, where: torch.ops.aten.index(x, where))


@op(
    [
        Sample("sparse", x=SPARSE),
        Sample("overlapping", x=OVERLAPPING),
        Sample("wrong-strides", x=SPARSE, dense=True, modes=FORWARD),
    ]
)
def doubled(x, dense=False):
    return x + x


doubled.bind(torch=lambda torch, x, dense: (x.as_strided(x.shape, (5, 1)) if dense else x) * x.new_tensor(2))


@op([Sample("sparse", x=SPARSE)], ["float32"], FORWARD)
def placement(x):
    return 1, 7, 3, x


placement.bind(torch=lambda torch, x: (x.stride(), x.storage_offset(), x))

FAULTS = ["right", "wrong-unchanged", "wrong-gaps", "wrong-neighbour"]


@op([Sample(name, xs=[normal(7), SPARSE], ys=[normal(7), normal(4, 5)], fault=name) for name in FAULTS], changes=["xs"])
def step(xs, ys, fault):
    return [x - 0.5 * y for x, y in zip(xs, ys)]


def _step(torch, xs, ys, fault):
    count = 1 if fault == "wrong-unchanged" else 2
    torch._foreach_add_(xs[:count], ys[:count], alpha=-0.5)
    if fault == "wrong-gaps":
        xs[1].as_strided([1], [1], 0).zero_()
    if fault == "wrong-neighbour":
        ys[0].zero_()


step.bind(torch=_step)


@op([Sample("right", x=normal(3, 9), y=normal(3, 9))], ["float32"], changes=["x"])
def add_and_count(x, y):
    return x + y, x.size


add_and_count.bind(torch=lambda torch, x, y: (x.add_(y), x.numel()), jittor=lambda jt, x, y: (x.add_(y), x.numel()))


@op([Sample("right", x=normal(9)), Sample("wrong-number", x=normal(9), gain=1.1)], ["float32"], FORWARD)
def numbers(x, gain=1):
    return x.sum(), (x == x).all(), None


numbers.bind(torch=lambda torch, x, gain: (x.sum().item() * gain, torch.equal(x, x), None))

WIDE = uniform(3, 50, low=-500, high=500)


@op([Sample("right", x=normal(3, 500)), Sample("wrong-as-float32", x=normal(3, 500), narrow=True)], ["float64"])
def double_softmax(x, narrow=False):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


double_softmax.bind(torch=lambda torch, x, narrow: (x.float() if narrow else x).softmax(-1).double())


@op([Sample("far", x=WIDE), Sample("wrong-dtype", x=normal(5), narrow=True)], ["float64"], FORWARD)
def double_exp(x, narrow=False):
    return np.exp(x)


double_exp.bind(torch=lambda torch, x, narrow: x.exp().float() if narrow else x.exp())

EIGHT_BITS = ["float8_e4m3fn", "float8_e5m2"]


@op(
    [Sample(n, x=normal(40, 50, std=30).typed("float32"), fault=n) for n in ("right", "wrong-twice")],
    EIGHT_BITS,
    FORWARD,
)
def narrowed(x, fault, dtype):
    return cast(x, dtype)


narrowed.bind(torch=lambda torch, x, fault, dtype: (x if fault == "right" else x.bfloat16()).to(dtype))


@op([Sample("right", x=normal(6, 9).transposed())], EIGHT_BITS, FORWARD)
def widened(x):
    return cast(x, "float32")


widened.bind(torch=lambda torch, x: x.float())


@op([Sample("right", x=integers(6, 9, low=0, high=11).with_strides(1, 8))], ["int8", "uint8", "int16"], FORWARD)
def squared(x):
    return x * x


squared.bind(torch=lambda torch, x: x * x, jittor=lambda jt, x: x * x)

FAULTS = ["right", "wrong-no-conj"]


@op([Sample(n, a=SPARSE, b=normal(5, 6).transposed(), fault=n) for n in FAULTS], ["complex64", "complex128"])
def complex_product(a, b, fault):
    return a @ b.conj() / (2 + 1j), abs(a)


complex_product.bind(torch=lambda torch, a, b, fault: (a @ (b.conj() if fault == "right" else b) / (2 + 1j), a.abs()))


@op(
    [Sample("right", r=uniform(30), t=normal(30)), Sample("wrong-real", r=uniform(3), t=normal(3), real=True)],
    ["float32"],
    FORWARD,
)
def polar(r, t, real=False):
    return Complex(r * np.cos(t), -r * np.sin(t))


polar.bind(torch=lambda torch, r, t, real: torch.polar(r, t).real if real else torch.polar(r, t).conj())


SCALAR = normal().typed("float64")


@op([Sample("wider", x=normal(60), y=normal(60).typed("float32")), Sample("0-d", x=normal(4), y=SCALAR)], HALVES)
def promoting(x, y):
    return x * y


promoting.bind(torch=lambda torch, x, y: x * y)


@op([Sample("nested", xs=[normal(3, 8), normal(2, 8)], w=normal(8, 4))], ["bfloat16"], ["autocast"])
def projected(xs, w):
    return None, [x @ w for x in xs]


projected.bind(torch=lambda torch, xs, w: (None, [x @ w for x in xs]))


@op([Sample("zero", z=normal(5).plant(0, 0), w=normal(5).typed("float32"))], ["complex64", "complex128"])
def magnitude(z, w):
    return abs(z), z * w


magnitude.bind(torch=lambda torch, z, w: (z.abs(), z * w))

PADDED = integers(4, 6, low=1, high=9).with_strides(8, 1)
FAULTS = ["right", "wrong-through-gaps", "wrong-rebound"]


@op([Sample(n, x=PADDED, fault=n) for n in FAULTS], ["float32", "int32", "complex64"], changes=["x"])
def double_in_place(x, fault):
    return x * 2


def _double_in_place(torch, x, fault):
    if fault == "wrong-rebound":
        x.data = x * 2
    else:
        (x if fault == "right" else x.as_strided([30], [1])).mul_(2)


double_in_place.bind(torch=_double_in_place)


@op([Sample("wrong-zeros", x=normal(50, std=9).typed("float32"))], EIGHT_BITS, FORWARD)
def quantised(x, dtype):
    return cast(x * 2, dtype)


quantised.bind(torch=lambda torch, x, dtype: (x * 0).to(dtype))


BEYOND = cycle(8, of=[1, np.nan, -1e6, 1e6]).typed("float32")
OVERFLOWS = ["right", "right-saturating", "wrong-nan-lost", "wrong-sign-lost"]


@op([Sample(name, x=BEYOND, fault=name) for name in OVERFLOWS], EIGHT_BITS, FORWARD)
def overflowing(x, fault, dtype):
    return cast(x, dtype)


def _overflowing(torch, x, fault, dtype):
    top = torch.finfo(dtype).max
    spoilt = {"wrong-nan-lost": x.nan_to_num(top), "wrong-sign-lost": x.abs()}.get(fault, x)
    return (x if fault == "right" else spoilt.clamp(-top, top)).to(dtype)


overflowing.bind(torch=_overflowing)
