"""round_trip.py LIBRARY: passes files both ways between gdnn and the real torch, safetensors and NumPy."""

import io
import itertools
import sys
from ctypes import CDLL, c_char_p, c_int64, c_void_p, string_at

import numpy as np
import torch
from safetensors.torch import load, save

library = CDLL(sys.argv[1])


def call(name, *arguments):
    function = getattr(library, f"gdnn_{name}")
    function.restype = c_void_p
    return c_void_p(function(*(c_int64(a) if isinstance(a, int) else a for a in arguments)))


def check(name, *arguments):
    assert not (call(name, *arguments).value or 0) & 0xFF, c_char_p(call("error_message", ctx).value).value
    return string_at(call("tensor_data", written), call("tensor_count", written).value or 0)


ctx = call("context_create", None)
written, model = call("tensor_empty", ctx), call("sequential", ctx)
for layer in ("dense", ctx, 700, 130, None), ("batch_norm", ctx, 130, None), ("dense", ctx, 130, 3, None):
    check("append", model, call(*layer))
for dtype in torch.float32, torch.float64, torch.float16, torch.bfloat16:
    module = torch.nn.Sequential(
        torch.nn.Linear(700, 130), torch.nn.BatchNorm1d(130), torch.nn.Linear(130, 3)
    )
    module(torch.randn(4, 700))
    data = save(module.to(dtype).state_dict())
    check("load_weights", call("file_wrap", ctx, data, len(data)), model, None)
    returned = load(check("save_bytes", model, written, None))
    torch.testing.assert_close(returned, dict(module.float().state_dict()), rtol=0, atol=0)
    module.load_state_dict(returned, strict=True)

codes, shapes = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u4", "b1"], [(), (0, 2), (5,), (30, 7, 11)]
for code, endian, order, shape, version in itertools.product(codes, "<>", "CF", shapes, (1, 2, 3)):
    values = np.random.default_rng(0).uniform(0 if code[0] == "u" else -100, 100, shape)
    array, stream = np.array(values.astype(endian + code), order=order), io.BytesIO()
    np.lib.format.write_array(stream, array, (version, 0))
    data = stream.getvalue()
    returned = check("write_npy_bytes", call("read_npy_bytes", ctx, data, len(data)), written)
    assert np.array_equal(np.load(io.BytesIO(returned)), array), data[:80]
print("round trips passed")
