// gdnn for C++17: handles that free themselves, and errors as exceptions. A function that returns a
// gdnn_status and has no method here can be called as `handle.call(gdnn_function, arguments...)`.
#pragma once

#include <gdnn.h>

#include <memory>
#include <new>
#include <stdexcept>
#include <type_traits>
#include <vector>

namespace gdnn {

class Error : public std::runtime_error {
  public:
    Error(gdnn_status status, const char *message) : std::runtime_error(message), status(status) {}
    gdnn_status status;
};

// One reference to a C handle. The handle keeps its context alive, so a plain pointer to that is enough.
template <typename T, void (*Free)(T *)> class Handle {
  public:
    // Takes a constructor's result.
    Handle(gdnn_context *ctx, T *made) : ctx_(ctx), raw_(made) {
        if (!ctx) throw std::bad_alloc();
        if (!made) throw Error(gdnn_error_status(ctx), gdnn_error_message(ctx));
    }

    T *get() const {
        return raw_.get();
    }

    gdnn_context *context() const {
        return ctx_;
    }

    template <typename Function, typename... Arguments>
    void call(Function function, Arguments... rest) const {
        if (gdnn_status status = function(live(), rest...)) throw Error(status, gdnn_error_message(ctx_));
    }

    // Calls a constructor that takes this handle first: `ctx.make<Layer>(gdnn_dense, 784, 512, nullptr)`.
    template <typename Result, typename Constructor, typename... Arguments>
    Result make(Constructor constructor, Arguments... rest) const {
        return Result(ctx_, constructor(live(), rest...));
    }

  private:
    T *live() const {
        if (!raw_) throw Error(GDNN_INVALID_ARGUMENT, "the handle has been moved from");
        return get();
    }

    struct Deleter {
        void operator()(T *raw) const {
            Free(raw);
        }
    };
    gdnn_context *ctx_;
    std::unique_ptr<T, Deleter> raw_;
};

class Context : public Handle<gdnn_context, gdnn_context_free> {
  public:
    explicit Context(int64_t seed = 0) : Context(gdnn_context_create(nullptr), seed) {}

  private:
    Context(gdnn_context *made, int64_t seed) : Handle(made, made) {
        call(gdnn_context_set, GDNN_SEED, seed);
    }
};

template <typename Element> constexpr int32_t dtype_of() {
    using Plain = std::remove_const_t<Element>;
    constexpr int32_t dtype = std::is_same_v<Plain, float>     ? GDNN_F32
                              : std::is_same_v<Plain, double>  ? GDNN_F64
                              : std::is_same_v<Plain, int32_t> ? GDNN_I32
                              : std::is_same_v<Plain, int64_t> ? GDNN_I64
                              : std::is_same_v<Plain, uint8_t> ? GDNN_U8
                                                               : gdnn_dtype{};
    static_assert(dtype != 0, "tensors do not hold this type");
    return dtype;
}

class Tensor : public Handle<gdnn_tensor, gdnn_tensor_free> {
  public:
    using Handle::Handle;

    // An output, which calls resize.
    explicit Tensor(const Context &ctx) : Handle(ctx.get(), gdnn_tensor_empty(ctx.get())) {}

    // A view of the host's array, read-only if that is const.
    template <typename Element>
    static Tensor wrap(const Context &ctx, Element *data, const std::vector<int64_t> &shape) {
        const auto rank = static_cast<int32_t>(shape.size());
        if constexpr (std::is_const_v<Element>)
            return ctx.make<Tensor>(gdnn_tensor_wrap_const, dtype_of<Element>(), rank, shape.data(), data);
        else
            return ctx.make<Tensor>(gdnn_tensor_wrap, dtype_of<Element>(), rank, shape.data(), data);
    }

    std::vector<int64_t> shape() const {
        const int64_t *sizes = gdnn_tensor_shape(get());
        return {sizes, sizes + gdnn_tensor_rank(get())};
    }

    template <typename Element> const Element *data() const {
        if (gdnn_tensor_dtype(get()) != dtype_of<Element>())
            throw Error(GDNN_INVALID_ARGUMENT, "the tensor holds another type");
        return static_cast<const Element *>(gdnn_tensor_data(get()));
    }
};

class Layer : public Handle<gdnn_layer, gdnn_layer_free> {
  public:
    using Handle::Handle;

    // Use these rather than call(): the C functions take over a reference, so each needs one of its own.
    void append(const Layer &layer) {
        call(gdnn_append, gdnn_layer_retain(layer.get()));
    }

    void append(const char *name, const Layer &layer) {
        call(gdnn_append_named, name, gdnn_layer_retain(layer.get()));
    }

    void connect(const char *name, const Layer &layer, const char *sources) {
        call(gdnn_connect, name, gdnn_layer_retain(layer.get()), sources);
    }
};

using Loss = Handle<gdnn_loss, gdnn_loss_free>;
using File = Handle<gdnn_file, gdnn_file_free>;

class Optimizer : public Handle<gdnn_optimizer, gdnn_optimizer_free> {
  public:
    using Handle::Handle;

    void set(gdnn_optimizer_key key, double value) {
        call(gdnn_optimizer_set, key, value);
    }

    void step() {
        call(gdnn_optimizer_step);
    }
};

class Net : public Handle<gdnn_net, gdnn_net_free> {
  public:
    Net(const Context &ctx, const Layer &model)
        : Handle(ctx.get(), gdnn_net_create(ctx.get(), model.get())) {}

    void predict(const Tensor &x, Tensor &y) {
        call(gdnn_predict, x.get(), y.get());
    }

    void forward(const Tensor &x, Tensor &y) {
        call(gdnn_forward, x.get(), y.get());
    }

    void backward(const Tensor &dy, Tensor *dx = nullptr) {
        call(gdnn_backward, dy.get(), dx ? dx->get() : nullptr);
    }

    // Returns the loss.
    double train_step(Loss &loss, Optimizer &optimizer, const Tensor &x, const Tensor &target) {
        double value = 0;
        call(gdnn_train_step, loss.get(), optimizer.get(), x.get(), target.get(), &value);
        return value;
    }
};

class Batches : public Handle<gdnn_batches, gdnn_batches_free> {
  public:
    Batches(const Context &ctx, int64_t example_count, int64_t batch_size)
        : Handle(ctx.get(), gdnn_batches_create(ctx.get(), example_count, batch_size)) {}

    int64_t per_epoch() const {
        int64_t count = 0;
        call(gdnn_batches_get, GDNN_BATCHES_PER_EPOCH, &count);
        return count;
    }

    void next() {
        call(gdnn_batches_next);
    }

    void gather(const Tensor &examples, Tensor &batch) {
        call(gdnn_batches_gather, examples.get(), batch.get());
    }

    void gather_scaled(const Tensor &examples, double scale, double shift, Tensor &batch) {
        call(gdnn_batches_gather_scaled, examples.get(), scale, shift, batch.get());
    }
};

} // namespace gdnn
