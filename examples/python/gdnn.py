"""gdnn for Python. cffi reads the installed header, which pkg-config finds, so nothing is declared here.

`ctx.dense(784, 512, no_bias=1)` calls the constructor `gdnn_dense`, with keywords for its options, and
`model.call("freeze", "0.*", 1)` any other function. C-contiguous NumPy arrays cross without a copy. As in C,
a context and its handles take one thread at a time.
"""

from __future__ import annotations

import functools
import re
import subprocess
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol

import cffi  # type: ignore[import-untyped, unused-ignore]
import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]


def _installed(variable: str) -> Path:
    return Path(subprocess.check_output(["pkg-config", f"--variable={variable}", "gdnn"], text=True).strip())


def _declarations() -> str:
    """The header without its directives, which cffi does not read."""
    text = (_installed("includedir") / "gdnn.h").read_text(encoding="utf-8")
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", text, flags=re.DOTALL)
    return re.sub(r"^#.*", "", text, flags=re.MULTILINE)


ffi = cffi.FFI()
ffi.cdef(_declarations())
lib = ffi.dlopen(str(_installed("libdir") / "libgdnn.so.1"))

_DTYPE_CODES: dict[np.dtype[Any], int] = {
    np.dtype(name): getattr(lib, "GDNN_" + name[0].upper() + str(8 * np.dtype(name).itemsize))
    for name in ("float32", "float64", "int32", "int64", "uint8")
}
_DTYPES = {code: dtype for dtype, code in _DTYPE_CODES.items()}


class Error(Exception):
    """A call failed. `status` is one of `lib.GDNN_INVALID_ARGUMENT` and the rest."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def _symbol(name: str) -> Any:
    """Looked up on use, so that a library which lacks one still serves the others."""
    try:
        return getattr(lib, name)
    except AttributeError:
        raise AttributeError(f"gdnn {ffi.string(lib.gdnn_version()).decode()} has no {name}") from None


def _dtype_code(array: Array) -> int:
    code = _DTYPE_CODES.get(array.dtype)
    if code is None:
        raise TypeError(f"gdnn takes {', '.join(map(str, _DTYPE_CODES))}; got {array.dtype}")
    return code


def _options(pointer_type: Any, fields: Mapping[str, Any]) -> Any:
    return ffi.new(pointer_type, {"struct_size": ffi.sizeof(pointer_type.item), **fields})


class Handle:
    """One reference to a C handle. The library keeps what that uses, so any order of collection is safe."""

    kind: ClassVar[str]

    def __init__(self, ctx: Context, raw: Any) -> None:
        if not raw:
            ctx.fail()
        self.ctx, self.raw = ctx, raw
        # Freeing may call back into Python, so it is left undone once the interpreter is shutting down.
        finalizer: Any = weakref.finalize(self, _symbol(f"gdnn_{self.kind}_free"), raw)
        finalizer.atexit = False

    def __reduce__(self) -> Any:
        raise TypeError("a gdnn handle cannot be copied or pickled")

    def _invoke(self, function: Any, arguments: Sequence[Any]) -> Any:
        held = self._with_tensors(list(arguments))
        return function(self.raw, *_to_c(held))

    def _with_tensors(self, argument: Any) -> Any:
        if isinstance(argument, list):
            return [self._with_tensors(item) for item in argument]
        return self.ctx.wrap(argument) if isinstance(argument, np.ndarray) else argument

    def call(self, name: str, *arguments: Any) -> None:
        """Calls `gdnn_<name>(self, ...)`, which must return a status."""
        if self._invoke(_symbol(f"gdnn_{name}"), arguments):
            self.ctx.fail()

    def __setitem__(self, key: str, value: float) -> None:
        """Keys are the header's, in small letters: `adam["beta1"] = 0.5`."""
        self.call(f"{self.kind}_set", _symbol(f"GDNN_{key.upper()}"), value)

    def __getitem__(self, key: str) -> Any:
        value = ffi.new(ffi.typeof(_symbol(f"gdnn_{self.kind}_get")).args[-1])
        self.call(f"{self.kind}_get", _symbol(f"GDNN_{key.upper()}"), value)
        return value[0]

    def _result(self, name: str, *arguments: Any) -> Array:
        result: Tensor = self.ctx.tensor_empty()
        self.call(name, *arguments, result)
        return result.numpy()


def _to_c(argument: Any) -> Any:
    if isinstance(argument, list):
        return [_to_c(item) for item in argument]
    if isinstance(argument, Handle):
        return argument.raw
    if isinstance(argument, str):
        return argument.encode()
    return ffi.NULL if argument is None else argument


def _view(raw: Any, owner: Tensor | None = None) -> Array:
    """An array over a tensor's data, which keeps `owner` alive."""
    dtype = _DTYPES[lib.gdnn_tensor_dtype(raw)]
    data = ffi.gc(lib.gdnn_tensor_data(raw), lambda _: owner)
    elements = np.frombuffer(ffi.buffer(data, lib.gdnn_tensor_count(raw) * dtype.itemsize), dtype)
    return elements.reshape(ffi.unpack(lib.gdnn_tensor_shape(raw), lib.gdnn_tensor_rank(raw)))


class Tensor(Handle):
    kind = "tensor"
    wrapped: Any = None  # keeps a host's array alive

    def numpy(self) -> Array:
        """A view, valid until the tensor is next used as an output."""
        return _view(self.raw, self)


class Layer(Handle):
    kind = "layer"

    def append(self, layer: Layer) -> None:
        self.call("append", lib.gdnn_layer_retain(layer.raw))

    def connect(self, name: str, layer: Layer, sources: str) -> None:
        self.call("connect", name, lib.gdnn_layer_retain(layer.raw), sources)

    def parameter(self, name: str) -> Array:
        return self._result("read_parameter", name)

    def gradient(self, name: str) -> Array:
        return self._result("read_gradient", name)


class Loss(Handle):
    kind = "loss"

    def __call__(self, y: Array, target: Array) -> tuple[float, Array]:
        """The loss, and its gradient with respect to `y`."""
        value = ffi.new("double *")
        dy = self._result("loss_eval", y, target, value)
        return value[0], dy


class Optimizer(Handle):
    kind = "optimizer"

    def step(self) -> None:
        self.call("optimizer_step")


class Batches(Handle):
    kind = "batches"


class File(Handle):
    kind = "file"
    wrapped: Any = None  # keeps a host's bytes alive

    def load_model(self) -> Layer:
        return Layer(self.ctx, lib.gdnn_load_model(self.raw))

    def load_tensor(self, name: str) -> Array:
        return Tensor(self.ctx, lib.gdnn_load_tensor(self.raw, name.encode())).numpy()


class _Port:
    """A tensor that is pointed at each array in turn, which is quicker than making one for each."""

    def __init__(self, ctx: Context, writable: bool = False) -> None:
        self.ctx, self.writable = ctx, writable
        self.dtype: np.dtype[Any] | None = None

    def bind(self, array: Array) -> Any:
        """The result is valid while `array` is."""
        if array.dtype is not self.dtype:
            self.tensor, self.dtype = self.ctx.wrap(array, self.writable), array.dtype
            self.tensor.wrapped = None
        data = ffi.from_buffer(array, require_writable=self.writable)
        if lib.gdnn_tensor_rebind(self.tensor.raw, array.ndim, array.shape, data):
            self.ctx.fail()
        return self.tensor.raw


class Net(Handle):
    kind = "net"

    def __init__(self, ctx: Context, raw: Any) -> None:
        super().__init__(ctx, raw)
        self._x, self._target, self._y = _Port(ctx), _Port(ctx), _Port(ctx, writable=True)
        self._value = ffi.new("double *")

    def predict(self, x: Array, out: Array | None = None) -> Array:
        if out is None:
            return self._result("predict", self._x.bind(x))
        if lib.gdnn_predict(self.raw, self._x.bind(x), self._y.bind(out)):
            self.ctx.fail()
        return out

    def forward(self, x: Array) -> Array:
        return self._result("forward", self._x.bind(x))

    def backward(self, dy: Array) -> Array:
        """Adds to the parameters' gradients, and returns the input's."""
        return self._result("backward", dy)

    def train_step(self, loss: Loss, optimizer: Optimizer, x: Array, target: Array) -> float:
        tensors = self._x.bind(x), self._target.bind(target)
        if lib.gdnn_train_step(self.raw, loss.raw, optimizer.raw, *tensors, self._value):
            self.ctx.fail()
        value: float = self._value[0]
        return value


_HANDLE_TYPES = {ffi.typeof(f"gdnn_{kind.kind} *"): kind for kind in Handle.__subclasses__()}


class Function(Protocol):
    """A layer written in Python, whose output has its input's shape. The arrays that it is given are the
    library's, and must not be kept."""

    def forward(self, x: Array, *parameters: Array) -> Array: ...

    def backward(self, dy: Array, x: Array, *parameters: Array) -> Sequence[Array]:
        """The gradients of `x` and of each parameter."""


class Context(Handle):
    kind = "context"

    def __init__(self, seed: int = 0) -> None:
        raw = lib.gdnn_context_create(ffi.NULL)
        if not raw:
            raise MemoryError("no memory for a gdnn context")
        super().__init__(self, raw)
        self["seed"] = seed

    def fail(self) -> None:
        """Raises the latest failure, or the exception in a callback that caused it."""
        status = lib.gdnn_error_status(self.raw)
        if status == lib.GDNN_CALLBACK_FAILED and _raised.errors:
            raise _raised.errors.pop()
        raise Error(status, ffi.string(lib.gdnn_error_message(self.raw)).decode(errors="replace"))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Any constructor of the header, without its prefix or a final `_create`."""
        if name.startswith("tensor_wrap"):
            raise AttributeError(f"use wrap() in place of {name}(), to keep the array alive")
        create = f"gdnn_{name}_create"
        return functools.partial(self._make, _symbol(create if hasattr(lib, create) else f"gdnn_{name}"))

    def _make(self, constructor: Any, *arguments: Any, **fields: Any) -> Handle:
        signature = ffi.typeof(constructor)
        if signature.result not in _HANDLE_TYPES:
            raise TypeError("that is not a constructor; use call()")
        if fields or (
            signature.args[-1].cname.endswith("_options *") and len(arguments) < len(signature.args) - 1
        ):
            arguments += (_options(signature.args[-1], fields),)
        return _HANDLE_TYPES[signature.result](self, self._invoke(constructor, arguments))

    def wrap(self, array: Array, writable: bool | None = None) -> Tensor:
        """A tensor over the array's own memory."""
        writable = array.flags.writeable if writable is None else writable
        data = ffi.from_buffer(array, require_writable=writable)
        wrap = lib.gdnn_tensor_wrap if writable else lib.gdnn_tensor_wrap_const
        tensor = Tensor(self, wrap(self.raw, _dtype_code(array), array.ndim, array.shape, data))
        tensor.wrapped = data
        return tensor

    def file_wrap(self, contents: bytes | Array) -> File:
        """A safetensors file that is in memory."""
        data = ffi.from_buffer(contents)
        file = File(self, lib.gdnn_file_wrap(self.raw, data, len(data)))
        file.wrapped = data
        return file

    def sequential(self, *layers: Layer) -> Layer:
        container = Layer(self, lib.gdnn_sequential(self.raw))
        for layer in layers:
            container.append(layer)
        return container

    def custom_layer(self, function: Function, **parameters: Array) -> Layer:
        """The library keeps `function` until the layer is gone, so it should not refer to the layer."""
        user = ffi.new_handle((function, len(parameters)))
        label, *names = (ffi.new("char[]", name.encode()) for name in (type(function).__name__, *parameters))
        values = [self.wrap(array) for array in parameters.values()]
        fields = {
            "name": label,
            "user": user,
            "forward": _forward,
            "backward": _backward,
            "release": _release,
        }
        options = _options(ffi.typeof("gdnn_custom_layer_options *"), fields)
        layer = Layer(self, lib.gdnn_custom_layer(self.raw, len(names), names, _to_c(values), options))
        _users.add(user)
        return layer


class _Raised(threading.local):
    """An exception cannot cross C, so it waits here until the call returns."""

    def __init__(self) -> None:
        self.errors: list[BaseException] = []


_raised = _Raised()
_users: set[Any] = set()  # of the custom layers that the library still has


def _callback(field: str) -> Any:
    signature = dict(ffi.typeof("gdnn_custom_layer_options").fields)[field].type
    failure = None if signature.result.kind == "void" else 1
    return ffi.callback(signature, error=failure, onerror=lambda _, error, __: _raised.errors.append(error))


def _arguments(user: Any, inputs: Any, parameters: Any) -> tuple[Function, list[Array]]:
    function, count = ffi.from_handle(user)
    arrays = [_view(inputs[0]), *(_view(parameters[i]) for i in range(count))]
    for array in arrays:
        array.flags.writeable = False
    return function, arrays


def _run_forward(user: Any, inputs: Any, parameters: Any, output: Any, training: int) -> int:
    function, arrays = _arguments(user, inputs, parameters)
    _view(output)[...] = function.forward(*arrays)
    return 0


def _run_backward(user: Any, inputs: Any, parameters: Any, y: Any, dy: Any, dx: Any, gradients: Any) -> int:
    function, arrays = _arguments(user, inputs, parameters)
    targets = [dx[0], *(gradients[i] for i in range(len(arrays) - 1))]
    for target, gradient in zip(targets, function.backward(_view(dy), *arrays), strict=True):
        if target:
            _view(target)[...] = gradient
    return 0


_forward = _callback("forward")(_run_forward)
_backward = _callback("backward")(_run_backward)
_release = _callback("release")(_users.remove)
