"""round_trip.py LIBRARY: passes files both ways between gdnn and the real torch, safetensors and NumPy."""

import io
import itertools
import json
import sys
import tempfile
from ctypes import CDLL, c_char_p, c_int32, c_int64, c_void_p, string_at
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load, load_file, save, save_model
from torch import nn

library = CDLL(sys.argv[1])


def call(result_type, name, *arguments):
    function = getattr(library, f"gdnn_{name}")
    function.restype = result_type
    return function(*(c_int64(a) if isinstance(a, int) else a for a in arguments))


def make(name, *arguments):
    handle = call(c_void_p, name, *arguments)
    assert handle, call(c_char_p, "error_message", ctx)
    return c_void_p(handle)


def check(name, *arguments):
    assert not call(c_int32, name, *arguments), call(c_char_p, "error_message", ctx)


def bytes_of(tensor):
    return string_at(call(c_void_p, "tensor_data", tensor), call(c_int64, "tensor_count", tensor))


def sequential(*layers):
    model = make("sequential", ctx)
    for layer in layers:
        check("append", model, layer)
    return model


def expect_state(tensors, module):
    torch.testing.assert_close(tensors, dict(module.float().state_dict()), rtol=0, atol=0)
    module.load_state_dict(tensors, strict=True)


def each_layout_and_float_type_goes_both_ways():
    model = sequential(
        make("dense", ctx, 700, 130, None),
        make("batch_norm", ctx, 130, None),
        make("conv2d", ctx, 5, 19, 3, 2, None),
        make("conv_transpose2d", ctx, 19, 5, 2, 3, None),
        make("embedding", ctx, 11, 6, None),
        make("lstm", ctx, 6, 7, None),
        make("attention", ctx, 12, 3, None),
    )
    written = make("tensor_empty", ctx)
    for dtype in torch.float32, torch.float64, torch.float16, torch.bfloat16:
        module = nn.Sequential(
            nn.Linear(700, 130),
            nn.BatchNorm1d(130),
            nn.Conv2d(5, 19, (3, 2)),
            nn.ConvTranspose2d(19, 5, (2, 3)),
            nn.Embedding(11, 6),
            nn.LSTM(6, 7),
            nn.MultiheadAttention(12, 3),
        )
        module[:2](torch.randn(4, 700))  # moves the running statistics and their counter
        data = save(module.to(dtype).state_dict())
        check("load_weights", make("file_wrap", ctx, data, len(data)), model, None)
        check("save_bytes", model, written, None)
        expect_state(load(bytes_of(written)), module)


def a_shared_layer_goes_both_ways_by_path(path):
    linear, dense = nn.Linear(3, 3), make("dense", ctx, 3, 3, None)
    module, model = nn.Sequential(linear, linear), sequential(make("layer_retain", dense), dense)
    save_model(module, str(path))  # which keeps one name of each tensor
    check("load_weights", make("file_open", ctx, bytes(path)), model, None)
    check("save", model, bytes(path), None)
    expect_state(load_file(path), module)
    with safe_open(path, "pt") as file:
        assert json.loads(file.metadata()["gdnn.architecture"])[-1]["children"] == [0, 0]


def a_checkpoint_holds_a_state_dict():
    tensors = load_file(Path(__file__).parents[1] / "io/version_1/checkpoint.safetensors")
    state = {name: value for name, value in tensors.items() if not name.startswith("gdnn:")}
    nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)).load_state_dict(state, strict=True)


def each_kind_of_npy_goes_both_ways():
    codes = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u4", "b1"]
    shapes = [(), (0, 2), (5,), (30, 7, 11)]
    written = make("tensor_empty", ctx)
    for code, endian, order, shape, version in itertools.product(codes, "<>", "CF", shapes, (1, 2, 3)):
        values = np.random.default_rng(0).uniform(0 if code[0] == "u" else -100, 100, shape)
        array, stream = np.array(values.astype(endian + code), order=order), io.BytesIO()
        np.lib.format.write_array(stream, array, (version, 0))
        data = stream.getvalue()
        check("save_npy_bytes", make("load_npy_bytes", ctx, data, len(data)), written)
        assert np.array_equal(np.load(io.BytesIO(bytes_of(written))), array), data[:80]


ctx = make("context_create", None)
torch.manual_seed(0)
each_layout_and_float_type_goes_both_ways()
with tempfile.TemporaryDirectory() as folder:
    a_shared_layer_goes_both_ways_by_path(Path(folder, "shared.safetensors"))
a_checkpoint_holds_a_state_dict()
each_kind_of_npy_goes_both_ways()
print("round trips passed")
