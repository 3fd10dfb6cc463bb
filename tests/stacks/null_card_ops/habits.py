"""Ops that show what a null card can and cannot know. None is run, so their references are only shapes."""

from opfarm.suite import BACKWARD, FORWARD, Sample, normal, op

SQUARE = [Sample("square", x=normal(8, 8))]
COPY_ON_THE_CPU = "for (int i = 0; i < in0->num; i++) out0_p[i] = in0_p[i];"


@op(SQUARE, ["float32"], BACKWARD)
def with_scalar(x):
    return x * 3


@op(SQUARE, ["float32"], FORWARD)
def lone_transpose(x):
    return x


@op(SQUARE, ["float32"], FORWARD)
def cpu_code(x):
    return x


@op(SQUARE, ["float32"], FORWARD)
def reads_a_value(x):
    return x


@op(SQUARE, ["float32"], FORWARD)
def wrong_kernel(x):
    return x


wrong_kernel.bind(jittor=lambda jt, x: jt.code(x.shape, x.dtype, [x], cuda_src="no_such_name();"))
with_scalar.bind(jittor=lambda jt, x: x * 3)
lone_transpose.bind(jittor=lambda jt, x: x.transpose())
cpu_code.bind(jittor=lambda jt, x: jt.code(x.shape, x.dtype, [x], cpu_src=COPY_ON_THE_CPU))
reads_a_value.bind(jittor=lambda jt, x: x if (x * 3).data[0, 0] else -x)
