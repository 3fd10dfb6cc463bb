"""A message from a worker is checked before it is believed."""

import io
import json
import struct

import numpy as np
import pytest

from opfarm.engine.connection import Lost
from opfarm.engine.replies import check_ready, check_reply
from opfarm.worker import wire

REQUEST, OUTPUTS = {"do": "run", "serial": 7}, [np.zeros(3)]
COMMON = {"serial": 7, "log": ""}
REPLIES = [
    {**COMMON, "end": "returned", "dtypes": ["float32"], "fallback": "", "overwritten": [], "peak": None, "own": None},
    {**COMMON, "end": "raised", "error": "ValueError"},
    {**COMMON, "end": "crashed", "exit": "signal 11", "retired": True},
]


@pytest.mark.parametrize("reply", REPLIES, ids=lambda reply: reply["end"])
def test_every_field_must_be_there_and_of_its_kind(reply):
    check_reply(REQUEST, reply, OUTPUTS)
    for name in reply:
        without = {key: value for key, value in reply.items() if key != name}
        for damaged in without, {**reply, name: 1.5}, {**reply, name: [[]]}:
            with pytest.raises(Lost, match=name):
                check_reply(REQUEST, damaged, OUTPUTS)


def test_each_array_needs_its_dtype():
    with pytest.raises(Lost, match="dtypes"):
        check_reply(REQUEST, REPLIES[0], OUTPUTS * 2)


def test_a_late_reply_does_not_pass_for_a_new_executor():
    with pytest.raises(Lost):
        check_ready(REPLIES[0])


@pytest.mark.parametrize("layout", [["(,)f4,(", [1]], ["<f3", [1]], ["O", [1]], ["<f4", ["x", 1 << 50]], [7, [1]]])
def test_a_layout_that_is_none_is_garbled(layout):
    header = json.dumps({"arrays": [layout]}).encode()
    with pytest.raises(wire.Garbled):
        wire.decode(io.BytesIO(struct.pack("<4sI", b"OPFM", len(header)) + header).readinto, 1 << 20)
