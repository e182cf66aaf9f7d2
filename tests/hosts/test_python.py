"""What the Python host promises."""

import copy
import gc
import itertools
import subprocess
import sys
import unittest
import weakref

import gdnn
import numpy as np
from snake import Snake

X = np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3)


class Arrays(unittest.TestCase):
    def setUp(self):
        self.ctx = gdnn.Context()
        self.model = self.ctx.dense(3, 2, no_bias=1)
        self.net = self.ctx.net(self.model)
        self.expected = X @ self.model.parameter("weight").T

    def test_arrays_cross_without_a_copy(self):
        self.assertTrue(np.shares_memory(self.ctx.wrap(X).numpy(), X))
        for dtype in np.float32, np.float64, np.float32:
            out = np.zeros((2, 2), dtype)
            self.assertIs(self.net.predict(X.astype(dtype), out), out)
            np.testing.assert_allclose(out, self.expected, atol=1e-6)

    def test_a_result_outlives_all_that_made_it(self):
        y = self.net.predict(X)[1]
        later = [self.net.predict(X * 9) for _ in range(9)]
        del self.ctx, self.model, self.net, later
        gc.collect()
        np.testing.assert_allclose(y, self.expected[1], atol=1e-6)

    def test_an_empty_batch_gives_an_empty_result(self):
        self.assertEqual(self.net.predict(X[:0]).shape, (0, 2))

    def test_arrays_that_cannot_cross_are_refused(self):
        locked = np.zeros((2, 2), np.float32)
        self.net.predict(X, locked)
        locked.flags.writeable = False
        self.assertRaises(ValueError, self.net.predict, X, locked)
        self.assertRaises(ValueError, self.net.predict, np.asfortranarray(X))
        self.assertRaises(TypeError, self.net.predict, X.astype(np.float16))
        self.assertRaises(TypeError, self.net.predict, X.astype(">f4"))

    def test_failures_are_exceptions(self):
        with self.assertRaisesRegex(gdnn.Error, "3 features") as caught:
            self.net.predict(X.reshape(3, 2))
        self.assertEqual(caught.exception.status, gdnn.lib.GDNN_SHAPE_MISMATCH)
        self.assertRaises(gdnn.Error, self.ctx.dense, -1, 2)
        self.assertRaises(TypeError, copy.copy, self.net)

    def test_keys_and_options_come_from_the_header(self):
        adam = self.ctx.adam(self.model, 0.1)
        adam["beta1"] = 0.5
        self.assertEqual(adam["beta1"], 0.5)
        self.assertRaises(gdnn.Error, self.model.parameter, "bias")
        self.assertRaises(KeyError, self.ctx.dense, 1, 1, no_such_option=1)

    def test_a_declared_function_that_the_library_lacks_is_an_attribute_error(self):
        gdnn.ffi.cdef("gdnn_layer *gdnn_from_a_later_version(gdnn_context *ctx);")
        with self.assertRaisesRegex(AttributeError, "has no gdnn_from_a_later_version"):
            self.ctx.from_a_later_version()


class CustomLayers(unittest.TestCase):
    def test_gradients_match_finite_differences(self):
        ctx = gdnn.Context()
        layer = ctx.custom_layer(Snake(), frequency=np.array([1.0, 2.0, 3.0]))
        layer.call("check_gradients", None, 1, [X], None, 0.01, None)

    def test_an_exception_comes_out_of_the_call(self):
        class Broken(Snake):
            def forward(self, x):
                raise ZeroDivisionError("from the layer")

        ctx = gdnn.Context()
        with self.assertRaisesRegex(ZeroDivisionError, "from the layer"):
            ctx.net(ctx.custom_layer(Broken())).predict(X)

    def test_a_file_in_memory_keeps_its_bytes(self):
        ctx = gdnn.Context()
        model, saved = ctx.dense(3, 2), ctx.tensor_empty()
        model.call("save_bytes", saved, None)
        contents = saved.numpy().copy()
        alive, file = weakref.ref(contents), ctx.file_wrap(contents)
        del contents
        gc.collect()
        self.assertIsNotNone(alive())
        np.testing.assert_array_equal(file.load_model().parameter("weight"), model.parameter("weight"))
        with self.assertRaisesRegex(AttributeError, "use wrap"):
            ctx.tensor_wrap(gdnn.lib.GDNN_U8, 1, [2], b"ab")

    def test_handles_may_be_collected_in_any_order(self):
        for order in itertools.permutations(["ctx", "layer", "model", "net", "adam"]):
            ctx, function = gdnn.Context(), Snake()
            layer = ctx.custom_layer(function, frequency=np.ones(3))
            model = ctx.sequential(layer)
            held = dict(ctx=ctx, layer=layer, model=model, net=ctx.net(model), adam=ctx.adam(model, 0.1))
            alive = weakref.ref(function)
            del ctx, function, layer, model
            for name in order:
                if "net" in held:
                    np.testing.assert_allclose(held["net"].predict(X), X + np.sin(X) ** 2, atol=1e-6)
                del held[name]
                gc.collect(0)
            self.assertIsNone(alive())

    def test_exit_is_clean_with_a_layer_alive(self):
        program = "import gdnn, snake; gdnn.kept = layer = gdnn.Context().custom_layer(snake.Snake())"
        result = subprocess.run([sys.executable, "-X", "dev", "-c", program], capture_output=True)
        self.assertEqual((result.returncode, result.stderr), (0, b""))
