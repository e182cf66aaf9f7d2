/** @file */
/** @mainpage
 * gdnn trains neural networks by gradient descent on the CPU. gdnn.h is the whole API, and
 * docs/getting-started.md shows it in use.
 *
 * **Errors.** A constructor returns its handle, or NULL. Any other call that can fail returns a
 * ::gdnn_status, 0 for success, and changes nothing when it fails unless its comment says so.
 * gdnn_error_message() names the cause. Passing on the NULL of a failed constructor is safe and keeps that
 * failure's message, so one check can follow many calls. The library never prints, aborts or exits.
 *
 * **Ownership.** Handles count references and hold what they use: free them in any order, from any thread.
 * Freeing NULL does nothing. No call keeps a pointer to a tensor, array or string passed to it, apart from
 * those that wrap the host's memory, and the `user` of callbacks.
 *
 * **Threads.** A context and the handles made from it take one caller at a time. A call works, and reports
 * its errors, in the context of its first argument.
 *
 * **Meaning.** Shapes, parameter names, initialisation, defaults and update rules are PyTorch's. A negative
 * axis counts from the last.
 *
 * **Options.** A struct of options is a call's last argument. It starts with `struct_size`, to be set to its
 * `sizeof`. A field left at zero takes its default, and a NULL pointer stands for all the defaults.
 *
 * **Names.** `set` and `get` take a key, `read` and `write` copy between a handle and a tensor, and `load`
 * and `save` reach files. A call that ends in `_many` takes arrays of tensors, each after its count, where
 * its short form takes one.
 */
#ifndef GDNN_H
#define GDNN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/** The version of this header. gdnn_version() gives the library's. */
#define GDNN_VERSION "1.0.0"

/** Memory, threads, random numbers and the last error. */
typedef struct gdnn_context gdnn_context;
/** A typed, row-major array, in memory of its own or the host's. */
typedef struct gdnn_tensor gdnn_tensor;
/** A function with named parameters: a leaf, or a container of other layers. */
typedef struct gdnn_layer gdnn_layer;
/** What runs a layer: its plan, its activations and its dropout stream. */
typedef struct gdnn_net gdnn_net;
/** A loss function and its settings. */
typedef struct gdnn_loss gdnn_loss;
/** An update rule, its settings and its state for each parameter. */
typedef struct gdnn_optimizer gdnn_optimizer;
/** The order in which examples are drawn into batches. */
typedef struct gdnn_batches gdnn_batches;
/** A safetensors file that is open for reading. */
typedef struct gdnn_file gdnn_file;

/** Input past a limit is refused. So is an input or a layer's result that has no elements, if its other sizes
 * multiply to more than 2^28. */
enum gdnn_limit {
    GDNN_MAX_RANK = 8,        /**< Axes of a tensor. Its elements number less than 2^48. */
    GDNN_MAX_NESTING = 32,    /**< Containers inside one another. */
    GDNN_MAX_LAYERS = 262144, /**< Layers in a model, counting each use of a shared one. */
    GDNN_MAX_PORTS = 64,      /**< Inputs of a layer, and outputs. */
    GDNN_MAX_NAME = 511,      /**< Bytes in the full, dotted name of a layer or parameter. */
    GDNN_MAX_THREADS = 256,   /**< Threads of a context. */
    GDNN_MAX_GROUP = 65536    /**< Ranks that train together. */
};

/** @defgroup errors Errors
 * @{ */

/** One of ::gdnn_status_code. */
typedef int32_t gdnn_status;

/** The kinds of failure. */
enum gdnn_status_code {
    GDNN_OK = 0,               /**< Success. */
    GDNN_INVALID_ARGUMENT = 1, /**< A NULL handle, a value out of range, a wrong type, an unknown name. */
    GDNN_SHAPE_MISMATCH = 2,   /**< Shapes that do not fit one another. */
    GDNN_INVALID_STATE = 3,    /**< A call out of order, such as backward with no forward. */
    GDNN_OUT_OF_MEMORY = 4,    /**< The allocator refused. */
    GDNN_NOT_FINITE = 5,       /**< A step met NaN or infinity, and left the weights alone. */
    GDNN_UNSUPPORTED = 6,      /**< This build or this CPU lacks the feature. */
    GDNN_IO_ERROR = 7,         /**< A file could not be opened, read or written. */
    GDNN_BAD_FORMAT = 8,       /**< A file is truncated, damaged or of another kind. */
    GDNN_CALLBACK_FAILED = 9,  /**< One of the host's callbacks reported failure. */
    GDNN_WRONG_GRADIENT = 10,  /**< gdnn_check_gradients() found one. */
    GDNN_RANK_FAILED = 11      /**< A call that all ranks make together failed on another. */
};

/** Describes the latest failure in `ctx`, or is "" if there was none. Valid until the next failure. Given
 * NULL, it says that the context could not be made. */
const char *gdnn_error_message(const gdnn_context *ctx);

/** The status of the latest failure in `ctx`, which is how to tell why a constructor returned NULL. */
gdnn_status gdnn_error_status(const gdnn_context *ctx);

/** Forgets the latest failure. Success never does, so one gdnn_error_status() checks all calls since. */
void gdnn_error_clear(gdnn_context *ctx);

/** @} */
/** @defgroup context Context
 * @{ */

/** The library's version, as "major.minor.patch". */
const char *gdnn_version(void);

/** Options of gdnn_context_create(). Give both callbacks or neither. */
typedef struct gdnn_context_options {
    uint64_t struct_size; /**< `sizeof(gdnn_context_options)` */
    /** Returns `size` bytes at a multiple of `alignment`, or NULL. `size` is a multiple of `alignment`. */
    void *(*allocate)(void *user, size_t size, size_t alignment);
    /** Takes back a block. Runs on whichever thread frees the handle. */
    void (*deallocate)(void *user, void *block);
    void *user; /**< Passed to both. */
} gdnn_context_options;

/** Keys of gdnn_context_set() and gdnn_context_get(). */
enum gdnn_context_key {
    /** Restarts the random streams of the layers, nets and batches made from now on. Default 0. */
    GDNN_SEED = 1,
    /** The most threads that a call uses, the caller included; 1 never starts one. The default, which 0
     * restores, is the number of CPUs that the process may use. Results do not depend on it. */
    GDNN_THREADS = 2,
    /** One of ::gdnn_kernel_set. Reads as the set in use. */
    GDNN_KERNELS = 3,
    /** One of ::gdnn_gemm_backend. */
    GDNN_GEMM_BACKEND = 4
};

/** Instruction sets. AVX2, AVX-512 and NEON give the same bits. */
enum gdnn_kernel_set {
    GDNN_KERNELS_BEST = 0,     /**< The fastest that the CPU has. The default. */
    GDNN_KERNELS_PORTABLE = 1, /**< Any CPU. Rounds each product before adding it. */
    GDNN_KERNELS_AVX2 = 2,     /**< x86-64 with AVX2 and FMA. */
    GDNN_KERNELS_AVX512 = 3,   /**< x86-64 with AVX-512 F, BW, DQ and VL. */
    GDNN_KERNELS_NEON = 4      /**< AArch64. */
};

/** What multiplies matrices. */
enum gdnn_gemm_backend {
    /** gdnn's own kernels. The default. */
    GDNN_BACKEND_BUILTIN = 0,
    /** The library chosen by `make BLAS=...`, with its threads and rounding. A build that has one makes it
     * the default on a CPU with only the portable kernels. */
    GDNN_BACKEND_CBLAS = 1
};

/** Makes a context. Returns NULL if memory ran out or the options are invalid. */
gdnn_context *gdnn_context_create(const gdnn_context_options *options);

/** Drops the host's reference. Threads stop when the last handle made from the context is freed too. */
void gdnn_context_free(gdnn_context *ctx);

/** Sets a ::gdnn_context_key. Kernels or a backend that are not there give ::GDNN_UNSUPPORTED. */
gdnn_status gdnn_context_set(gdnn_context *ctx, int32_t key, int64_t value);

/** Reads a ::gdnn_context_key. */
gdnn_status gdnn_context_get(gdnn_context *ctx, int32_t key, int64_t *value);

/** Names the kernels in use: "avx512", "avx2", "neon" or "portable". */
const char *gdnn_context_kernels(const gdnn_context *ctx);

/** @} */
/** @defgroup tensors Tensors
 * Calls that take real numbers accept F32 and F64; those that take indices accept I32, I64 and U8. Arithmetic
 * is float32, and so are results, unless a call names another type. An output that owns its data takes the
 * result's type and shape, and allocates only when it has never been that large. A wrapped output must have
 * them already, but may be F64 in place of F32. An output may not overlap an input or another output.
 * @{ */

/** Element types. */
enum gdnn_dtype {
    GDNN_F32 = 1, /**< `float` */
    GDNN_F64 = 2, /**< `double` */
    GDNN_I32 = 3, /**< `int32_t` */
    GDNN_I64 = 4, /**< `int64_t` */
    GDNN_U8 = 5   /**< `uint8_t` */
};

/** Makes a tensor of zeros that owns its data. Rank 0 holds one element. */
gdnn_tensor *gdnn_tensor_create(gdnn_context *ctx, int32_t dtype, int32_t rank, const int64_t *shape);

/** Makes a tensor with no elements, to be passed as an output. */
gdnn_tensor *gdnn_tensor_empty(gdnn_context *ctx);

/** Makes a tensor over the host's `data`, which must be aligned for its type, and valid whenever the tensor
 * is used. */
gdnn_tensor *gdnn_tensor_wrap(gdnn_context *ctx, int32_t dtype, int32_t rank, const int64_t *shape,
                              void *data);

/** Like gdnn_tensor_wrap(), but read-only: the tensor is refused as an output. */
gdnn_tensor *gdnn_tensor_wrap_const(gdnn_context *ctx, int32_t dtype, int32_t rank, const int64_t *shape,
                                    const void *data);

/** Points a wrapped tensor at other data of the same type, without allocating. A read-only tensor stays so,
 * and any other may write to `data`. */
gdnn_status gdnn_tensor_rebind(gdnn_tensor *tensor, int32_t rank, const int64_t *shape, const void *data);

/** Gives the same elements another shape. One size may be -1, for whatever remains. */
gdnn_status gdnn_tensor_reshape(gdnn_tensor *tensor, int32_t rank, const int64_t *shape);

/** Frees the tensor, and its data if it owns it. */
void gdnn_tensor_free(gdnn_tensor *tensor);

/** The elements. Owned data may move when the tensor is used as an output. */
void *gdnn_tensor_data(const gdnn_tensor *tensor);

/** One of ::gdnn_dtype. */
int32_t gdnn_tensor_dtype(const gdnn_tensor *tensor);

/** The number of axes. */
int32_t gdnn_tensor_rank(const gdnn_tensor *tensor);

/** The size of each axis. Valid as long as the tensor. */
const int64_t *gdnn_tensor_shape(const gdnn_tensor *tensor);

/** The number of elements. */
int64_t gdnn_tensor_count(const gdnn_tensor *tensor);

/** @} */
/** @defgroup layers Layers
 * A layer's parameters are drawn from the context's seed when it is made.
 * @{ */

/** Options of gdnn_dense(). */
typedef struct gdnn_dense_options {
    uint64_t struct_size; /**< `sizeof(gdnn_dense_options)` */
    int64_t no_bias;      /**< 1 leaves the bias out. */
} gdnn_dense_options;

/** `y = x weight^T + bias`, from (..., inputs) to (..., outputs). `weight` is (outputs, inputs). */
gdnn_layer *gdnn_dense(gdnn_context *ctx, int64_t inputs, int64_t outputs, const gdnn_dense_options *options);

/** `max(x, 0)` */
gdnn_layer *gdnn_relu(gdnn_context *ctx);

/** `1 / (1 + exp(-x))` */
gdnn_layer *gdnn_sigmoid(gdnn_context *ctx);

/** `tanh(x)` */
gdnn_layer *gdnn_tanh(gdnn_context *ctx);

/** Probabilities along the last axis. Leave it out when training: classification losses take logits. */
gdnn_layer *gdnn_softmax(gdnn_context *ctx);

/** The logarithm of gdnn_softmax(). */
gdnn_layer *gdnn_log_softmax(gdnn_context *ctx);

/** `x` where positive, else `slope x`. A usual slope is 0.01. */
gdnn_layer *gdnn_leaky_relu(gdnn_context *ctx, double slope);

/** `x` where positive, else `alpha (exp(x) - 1)`. The usual alpha is 1. */
gdnn_layer *gdnn_elu(gdnn_context *ctx, double alpha);

/** `x Phi(x)`, where Phi is the normal distribution function. */
gdnn_layer *gdnn_gelu(gdnn_context *ctx);

/** The tanh approximation of gdnn_gelu(). */
gdnn_layer *gdnn_gelu_tanh(gdnn_context *ctx);

/** `x sigmoid(x)` */
gdnn_layer *gdnn_silu(gdnn_context *ctx);

/** `log(1 + exp(x))` */
gdnn_layer *gdnn_softplus(gdnn_context *ctx);

/** In training, zeroes each element with probability `rate` and scales the rest by `1 / (1 - rate)`. */
gdnn_layer *gdnn_dropout(gdnn_context *ctx, double rate);

/** Options of the normalising layers. */
typedef struct gdnn_norm_options {
    uint64_t struct_size; /**< `sizeof(gdnn_norm_options)` */
    int64_t no_affine;    /**< 1 leaves out the learned `weight` and `bias`. */
    int64_t no_bias;      /**< 1 leaves out `bias` alone. */
} gdnn_norm_options;

/** Normalises each channel of (batch, channels, ...) by the batch's statistics in training, which needs more
 * than one value a channel, and otherwise by the buffers `running_mean` and `running_var`. While those are
 * frozen it always uses them, and leaves them alone. Keys: ::GDNN_EPSILON (1e-5), ::GDNN_MOMENTUM (0.1). */
gdnn_layer *gdnn_batch_norm(gdnn_context *ctx, int64_t channels, const gdnn_norm_options *options);

/** Normalises (..., features) along the last axis. Key: ::GDNN_EPSILON (1e-5). */
gdnn_layer *gdnn_layer_norm(gdnn_context *ctx, int64_t features, const gdnn_norm_options *options);

/** Divides (..., features) by its root mean square along the last axis. It has no bias. Key: ::GDNN_EPSILON
 * (`FLT_EPSILON`). */
gdnn_layer *gdnn_rms_norm(gdnn_context *ctx, int64_t features, const gdnn_norm_options *options);

/** `x scale + shift` for each channel of (batch, channels, ...), to keep a data set's normalisation with the
 * model. Training leaves the buffers `scale` and `shift` alone: set them with gdnn_write_parameter(). */
gdnn_layer *gdnn_scale_shift(gdnn_context *ctx, int64_t channels);

/** Options of gdnn_embedding(). */
typedef struct gdnn_embedding_options {
    uint64_t struct_size;  /**< `sizeof(gdnn_embedding_options)` */
    int64_t has_padding;   /**< 1 makes one row start at zero and get no gradient. */
    int64_t padding_index; /**< That row. */
} gdnn_embedding_options;

/** Looks up rows of `weight`, (count, width), from indices (...) to (..., width). The indices must be an
 * input of the net, and each is checked. Under plain SGD or AdaGrad with no weight decay, a step costs only
 * the rows that were looked up. */
gdnn_layer *gdnn_embedding(gdnn_context *ctx, int64_t count, int64_t width,
                           const gdnn_embedding_options *options);

/** The sum of two or more inputs of one shape. */
gdnn_layer *gdnn_add(gdnn_context *ctx);

/** The product, element by element, of two inputs of one shape. */
gdnn_layer *gdnn_multiply(gdnn_context *ctx);

/** Joins two or more inputs along `axis`. */
gdnn_layer *gdnn_concatenate(gdnn_context *ctx, int32_t axis);

/** Keeps `length` positions of `axis` from `start` on. A negative start counts from the end. */
gdnn_layer *gdnn_slice(gdnn_context *ctx, int32_t axis, int64_t start, int64_t length);

/** Gives the elements this shape, batch axis included. One size may be -1, for whatever remains. */
gdnn_layer *gdnn_reshape(gdnn_context *ctx, int32_t rank, const int64_t *shape);

/** Merges the axes from `first_axis` to `last_axis`. The usual pair is 1 and -1. */
gdnn_layer *gdnn_flatten(gdnn_context *ctx, int32_t first_axis, int32_t last_axis);

/** Reorders the axes: the output's axis `i` is the input's `axes[i]`. */
gdnn_layer *gdnn_permute(gdnn_context *ctx, int32_t rank, const int32_t *axes);

/** Keys of gdnn_layer_set() and gdnn_layer_get(). The norms also take ::GDNN_EPSILON, and batch norm takes
 * ::GDNN_MOMENTUM. */
enum gdnn_layer_key {
    GDNN_DROPOUT_RATE = 401 /**< Of dropout. Recurrent and attention layers have one too, default 0. */
};

/** Sets a key of a leaf. A key that does not apply to it fails. */
gdnn_status gdnn_layer_set(gdnn_layer *layer, int32_t key, double value);

/** Reads a key of a leaf. */
gdnn_status gdnn_layer_get(const gdnn_layer *layer, int32_t key, double *value);

/** Adds a reference and returns `layer`. A layer that is used in two places shares its weights. */
gdnn_layer *gdnn_layer_retain(gdnn_layer *layer);

/** Drops a reference. */
void gdnn_layer_free(gdnn_layer *layer);

/** @} */
/** @defgroup convolution Convolution and pooling
 * These take (batch, channels, length) or (batch, channels, height, width). In a pair of options the first is
 * for the length or height, and the second for the width.
 * @{ */

/** Options of the convolutions. */
typedef struct gdnn_conv_options {
    uint64_t struct_size;      /**< `sizeof(gdnn_conv_options)` */
    int64_t stride[2];         /**< Default 1. */
    int64_t padding[2];        /**< Zeros on each side. */
    int64_t dilation[2];       /**< Default 1. */
    int64_t output_padding[2]; /**< Transposed convolutions only: more output at the far side. */
    int64_t groups;            /**< Default 1. One for each input channel makes it depthwise. */
    int64_t no_bias;           /**< 1 leaves the bias out. */
} gdnn_conv_options;

/** Convolves sequences. `weight` is (outputs, inputs / groups, size). */
gdnn_layer *gdnn_conv1d(gdnn_context *ctx, int64_t inputs, int64_t outputs, int64_t size,
                        const gdnn_conv_options *options);

/** Convolves images. `weight` is (outputs, inputs / groups, height, width). */
gdnn_layer *gdnn_conv2d(gdnn_context *ctx, int64_t inputs, int64_t outputs, int64_t height, int64_t width,
                        const gdnn_conv_options *options);

/** The transpose of gdnn_conv1d(). `weight` is (inputs, outputs / groups, size). */
gdnn_layer *gdnn_conv_transpose1d(gdnn_context *ctx, int64_t inputs, int64_t outputs, int64_t size,
                                  const gdnn_conv_options *options);

/** The transpose of gdnn_conv2d(). `weight` is (inputs, outputs / groups, height, width). */
gdnn_layer *gdnn_conv_transpose2d(gdnn_context *ctx, int64_t inputs, int64_t outputs, int64_t height,
                                  int64_t width, const gdnn_conv_options *options);

/** Options of pooling over windows. */
typedef struct gdnn_pool_options {
    uint64_t struct_size; /**< `sizeof(gdnn_pool_options)` */
    int64_t stride[2];    /**< Default: the window's size. */
    int64_t padding[2];   /**< On each side, up to half the window. An average counts it as zeros. */
} gdnn_pool_options;

/** The largest of each window. */
gdnn_layer *gdnn_max_pool1d(gdnn_context *ctx, int64_t size, const gdnn_pool_options *options);

/** The largest of each window. */
gdnn_layer *gdnn_max_pool2d(gdnn_context *ctx, int64_t height, int64_t width,
                            const gdnn_pool_options *options);

/** The mean of each window. */
gdnn_layer *gdnn_avg_pool1d(gdnn_context *ctx, int64_t size, const gdnn_pool_options *options);

/** The mean of each window. */
gdnn_layer *gdnn_avg_pool2d(gdnn_context *ctx, int64_t height, int64_t width,
                            const gdnn_pool_options *options);

/** Averages any length to this one. A length of 1 is global pooling. */
gdnn_layer *gdnn_adaptive_avg_pool1d(gdnn_context *ctx, int64_t length);

/** Averages any image to this size. A size of 1 x 1 is global pooling. */
gdnn_layer *gdnn_adaptive_avg_pool2d(gdnn_context *ctx, int64_t height, int64_t width);

/** Repeats each position `factor` times along each axis after the channels. */
gdnn_layer *gdnn_upsample(gdnn_context *ctx, int64_t factor);

/** Normalises each example of (batch, channels, ...) over each of `groups` runs of channels. Key:
 * ::GDNN_EPSILON (1e-5). */
gdnn_layer *gdnn_group_norm(gdnn_context *ctx, int64_t groups, int64_t channels,
                            const gdnn_norm_options *options);

/** @} */
/** @defgroup sequences Sequences
 * These take (batch, time, features). Lengths and masks are indices, and so must be inputs of the net. A net
 * holds the recurrent layers' states: see ::GDNN_CARRY_STATE.
 * @{ */

/** Options of the recurrent layers. */
typedef struct gdnn_recurrent_options {
    uint64_t struct_size;  /**< `sizeof(gdnn_recurrent_options)` */
    int64_t layers;        /**< Stacked: default 1, at most 1,024. ::GDNN_DROPOUT_RATE acts between them. */
    int64_t bidirectional; /**< 1 also runs backwards in time, and doubles the output's features. */
    int64_t takes_lengths; /**< 1 adds a second input, (batch). Past its length, a sequence gives zeros. */
    int64_t no_bias;       /**< 1 leaves the biases out. */
    int64_t relu;          /**< gdnn_rnn() only: 1 uses ReLU in place of tanh. */
} gdnn_recurrent_options;

/** An Elman network. It gives the last layer's `hidden` features at each step, and has the state "h". */
gdnn_layer *gdnn_rnn(gdnn_context *ctx, int64_t inputs, int64_t hidden,
                     const gdnn_recurrent_options *options);

/** Long short-term memory, with the states "h" and "c". */
gdnn_layer *gdnn_lstm(gdnn_context *ctx, int64_t inputs, int64_t hidden,
                      const gdnn_recurrent_options *options);

/** Gated recurrent units, with the state "h". */
gdnn_layer *gdnn_gru(gdnn_context *ctx, int64_t inputs, int64_t hidden,
                     const gdnn_recurrent_options *options);

/** Gives the last step, as (batch, features). With lengths as a second input, each sequence's own last. */
gdnn_layer *gdnn_last_step(gdnn_context *ctx);

/** Options of gdnn_attention(). */
typedef struct gdnn_attention_options {
    uint64_t struct_size; /**< `sizeof(gdnn_attention_options)` */
    int64_t causal;       /**< 1 lets each position see only itself and those before. */
    int64_t cross;        /**< 1 takes keys and values from a second input, which may have another length. */
    int64_t takes_mask;   /**< 1 adds a last input, (batch, keys), that is 1 for padding and otherwise 0. */
    int64_t no_bias;      /**< 1 leaves the biases out. */
} gdnn_attention_options;

/** Multi-head attention with its projections, as `torch.nn.MultiheadAttention`. A position that may see no
 * key attends to zeros. */
gdnn_layer *gdnn_attention(gdnn_context *ctx, int64_t width, int64_t heads,
                           const gdnn_attention_options *options);

/** Adds row `t` of `weight`, (longest, width), to step `t`. */
gdnn_layer *gdnn_learned_positions(gdnn_context *ctx, int64_t longest, int64_t width);

/** Adds `sin(t / 10000^(i / width))` to each even feature `i` of step `t`, and its cosine to the next. */
gdnn_layer *gdnn_sinusoidal_positions(gdnn_context *ctx);

/** Makes the recurrent layers start the next call from zeros, on a batch of any size. */
gdnn_status gdnn_reset_state(gdnn_net *net);

/** Copies a state, such as "0.h", as the latest call left it: (layers x directions, batch, hidden). */
gdnn_status gdnn_read_state(gdnn_net *net, const char *name, gdnn_tensor *values);

/** Sets the state that the next call starts from. `values` must be finite, and have that call's batch. */
gdnn_status gdnn_write_state(gdnn_net *net, const char *name, const gdnn_tensor *values);

/** @} */
/** @defgroup containers Containers
 * A container takes over the reference to a layer that it is given, even when the call fails; keep one with
 * gdnn_layer_retain(). It refuses cycles and layers from another context, and is sealed once a net or an
 * optimizer uses it. Until then, after any failure to add a layer it refuses to make a net or an optimizer,
 * repeating the first failure's message, so these calls need no checks of their own.
 * @{ */

/** A container that feeds each layer the output of the one before. */
gdnn_layer *gdnn_sequential(gdnn_context *ctx);

/** Adds `layer` at the end, named by its position: "0", "1", ... */
gdnn_status gdnn_append(gdnn_layer *container, gdnn_layer *layer);

/** Adds `layer` at the end under `name`: printable ASCII with no space and none of `.,:*?`. */
gdnn_status gdnn_append_named(gdnn_layer *container, const char *name, gdnn_layer *layer);

/** Like gdnn_sequential(), but adds its input to its result. */
gdnn_layer *gdnn_residual(gdnn_context *ctx);

/** A container whose layers are wired by name. `inputs` names its inputs, and `outputs` the inputs or layers
 * that it gives, in lists such as "state, action" of at most 1,023 bytes. The name of a layer with several
 * outputs stands for all of them, and "name:1" for its second. Every layer must lead to an output. */
gdnn_layer *gdnn_graph(gdnn_context *ctx, const char *inputs, const char *outputs);

/** Adds `layer` to a graph under `name`, reading the graph's inputs or earlier layers listed in `sources`. */
gdnn_status gdnn_connect(gdnn_layer *graph, const char *name, gdnn_layer *layer, const char *sources);

/** @} */
/** @defgroup models Whole models
 * A pattern selects parameters by name. It is a comma-separated list in which `*` stands for any run of
 * characters, `?` for any one, and a layer's name for all that is inside it: "encoder, *.bias". One that
 * selects nothing is an error.
 * @{ */

/** Copies a model into `ctx`: structure, sharing, settings, parameters and buffers, but no gradients. */
gdnn_layer *gdnn_clone(gdnn_context *ctx, gdnn_layer *layer);

/** `target += share (source - target)` for each parameter and buffer of two models of one structure. A share
 * of 1 copies; a small one makes a target network or an average. Their names, shapes and sharing, and the
 * kinds of layer that hold them, must agree. A batch norm's count of batches is copied. A source in another
 * context is only read, and costs an allocation. */
gdnn_status gdnn_blend(gdnn_layer *target, gdnn_layer *source, double share);

/** Freezes (1) or thaws (0) the selected parameters and buffers. What is frozen gets no gradient, costs no
 * backward work and does not change in training. */
gdnn_status gdnn_freeze(gdnn_layer *layer, const char *pattern, int32_t frozen);

/** Ways to draw parameters. Fans are PyTorch's, from the parameter's shape. */
enum gdnn_initializer {
    GDNN_INIT_DEFAULT = 0,        /**< As when the layer was made, with the spread times `gain`. */
    GDNN_INIT_CONSTANT = 1,       /**< `gain` everywhere. */
    GDNN_INIT_XAVIER_UNIFORM = 2, /**< Variance `2 gain^2 / (fan_in + fan_out)`. */
    GDNN_INIT_XAVIER_NORMAL = 3,  /**< That variance, from a normal distribution. */
    GDNN_INIT_HE_UNIFORM = 4,     /**< Variance `2 gain^2 / fan_in`. */
    GDNN_INIT_HE_NORMAL = 5,      /**< That variance, from a normal distribution. */
    GDNN_INIT_ORTHOGONAL = 6,     /**< Rows, or columns if they are fewer, orthogonal and of length `gain`. */
    GDNN_INIT_NORMAL = 7          /**< Standard deviation `gain`. */
};

/** Draws the selected parameters afresh, by a ::gdnn_initializer. Xavier, He and orthogonal select only among
 * parameters of rank 2 or more. The usual `gain` is 1. Buffers are left alone, and ::GDNN_INIT_DEFAULT skips
 * custom layers. An embedding's padding row stays zero, except under a constant or an orthogonal matrix. */
gdnn_status gdnn_initialize(gdnn_layer *layer, const char *pattern, int32_t initializer, double gain);

/** Writes a table of each layer's output shape and weights, and of the memory needed, for inputs of these
 * shapes. `text` becomes U8 of rank 1, ending in a zero byte. */
gdnn_status gdnn_summary(gdnn_net *net, int32_t input_count, const gdnn_tensor *const *inputs,
                         gdnn_tensor *text);

/** @} */
/** @defgroup parameters Parameters and gradients
 * A parameter's name is its path through the containers, as in "0.weight". Data crosses by copy, in
 * PyTorch's layout. Backward adds to a gradient and a step consumes it, after which it reads as zero.
 * @{ */

/** Counts the parameter tensors, each shared one once. */
gdnn_status gdnn_parameter_count(gdnn_layer *layer, int64_t *count);

/** Names the parameter at `index`. The text is valid until `layer` gains a layer or is freed. */
gdnn_status gdnn_parameter_name(gdnn_layer *layer, int64_t index, const char **name);

/** Counts the numbers in all parameters, which is the length of the flat vectors. */
gdnn_status gdnn_weight_count(gdnn_layer *layer, int64_t *count);

/** Copies a parameter, or a buffer such as "1.running_mean", to `values`. */
gdnn_status gdnn_read_parameter(gdnn_layer *layer, const char *name, gdnn_tensor *values);

/** Sets a parameter or a buffer from `values`, which must have its shape. */
gdnn_status gdnn_write_parameter(gdnn_layer *layer, const char *name, const gdnn_tensor *values);

/** Copies a parameter's gradient to `values`. */
gdnn_status gdnn_read_gradient(gdnn_layer *layer, const char *name, gdnn_tensor *values);

/** Replaces a parameter's gradient, for the next step to consume. */
gdnn_status gdnn_write_gradient(gdnn_layer *layer, const char *name, const gdnn_tensor *values);

/** Copies all parameters to one vector, in the order of gdnn_parameter_name(). */
gdnn_status gdnn_read_flat_parameters(gdnn_layer *layer, gdnn_tensor *values);

/** Sets all parameters from one vector. */
gdnn_status gdnn_write_flat_parameters(gdnn_layer *layer, const gdnn_tensor *values);

/** Copies all gradients to one vector. */
gdnn_status gdnn_read_flat_gradients(gdnn_layer *layer, gdnn_tensor *values);

/** Replaces all gradients from one vector. */
gdnn_status gdnn_write_flat_gradients(gdnn_layer *layer, const gdnn_tensor *values);

/** Forgets the gradients gathered since the last step. */
gdnn_status gdnn_discard_gradients(gdnn_layer *layer);

/** Scales the gradients down, if need be, so that their joint Euclidean norm is at most `limit`. Writes the
 * norm that they had to `norm`, unless that is NULL. What is not finite is left for the step to refuse. */
gdnn_status gdnn_clip_gradient_norm(gdnn_layer *layer, double limit, double *norm);

/** Clamps each finite element of the gradients to within `limit` of zero. */
gdnn_status gdnn_clip_gradient_value(gdnn_layer *layer, double limit);

/** @} */
/** @defgroup nets Nets
 * Many nets may run one layer, from any contexts. Predicting never writes the layer, so threads that each
 * have a context and a net may predict at once, provided that nothing changes the weights meanwhile.
 * @{ */

/** Flags of the calls on a net. Each call names those that it takes. */
enum gdnn_net_flag {
    GDNN_EVALUATION = 1,             /**< Behave as when predicting: no dropout, stored statistics. */
    GDNN_NO_PARAMETER_GRADIENTS = 2, /**< Give input gradients only, and leave the layer unwritten. */
    GDNN_PREDICT_ONLY = 4            /**< Reserve no memory for training. */
};

/** Makes a net that runs `layer`, which stays the host's to free. If that starts with a layer that takes a
 * varying number of inputs, the net has the fewest: use gdnn_graph() for more. */
gdnn_net *gdnn_net_create(gdnn_context *ctx, gdnn_layer *layer);

/** Frees the net. */
void gdnn_net_free(gdnn_net *net);

/** Keys of gdnn_net_set() and gdnn_net_get(). */
enum gdnn_net_key {
    /** One of ::gdnn_precision. */
    GDNN_PRECISION = 501,
    /** With 1, each call starts from the recurrent state that the last one ended in, and backward stops
     * there. With 0, the default, each starts from zeros, or from a state written just before it. A call that
     * fails, or that ends in a state which is not finite, leaves all of the net's states as they were. */
    GDNN_CARRY_STATE = 502
};

/** What the products of dense, convolutional, recurrent and attention layers multiply. Their sums, the
 * weights and everything else are float32 either way. */
enum gdnn_precision {
    GDNN_FLOAT32 = 0,  /**< The default. */
    GDNN_BFLOAT16 = 16 /**< Inputs rounded to nearest even, in the products that this makes faster. */
};

/** Sets a ::gdnn_net_key. ::GDNN_BFLOAT16 gives ::GDNN_UNSUPPORTED unless the CPU has AVX-512 BF16 and the
 * context uses its built-in AVX-512 kernels; if the context later leaves those, products are float32. */
gdnn_status gdnn_net_set(gdnn_net *net, int32_t key, int64_t value);

/** Reads a ::gdnn_net_key. */
gdnn_status gdnn_net_get(const gdnn_net *net, int32_t key, int64_t *value);

/** Sets aside all that calls on inputs up to these shapes need, and starts the context's threads, so that
 * no call allocates, except to grow an output tensor. Reserve again after thawing parameters. Only the
 * tensors' shapes and types are read. Without it, the first call of each kind allocates, as does one whose
 * input is larger than any before. Takes ::GDNN_PREDICT_ONLY. */
gdnn_status gdnn_net_reserve(gdnn_net *net, int32_t input_count, const gdnn_tensor *const *inputs,
                             int32_t flags);

/** Computes `y` for inference, keeping nothing. */
gdnn_status gdnn_predict(gdnn_net *net, const gdnn_tensor *x, gdnn_tensor *y);

/** Computes `y` for training, keeping what gdnn_backward() needs. */
gdnn_status gdnn_forward(gdnn_net *net, const gdnn_tensor *x, gdnn_tensor *y);

/** Adds to the parameters' gradients, given the gradient `dy` of the latest forward's output, and writes the
 * input's gradient to `dx` unless that is NULL. May be repeated. Gives ::GDNN_INVALID_STATE if there was no
 * forward, or if a prediction, a gdnn_train_step() or a change to a parameter, a buffer or a layer's key has
 * come since. A `dy` that starts with NaN marks a loss that was not finite, and the next step is refused. */
gdnn_status gdnn_backward(gdnn_net *net, const gdnn_tensor *dy, gdnn_tensor *dx);

/** gdnn_predict() with any number of inputs and outputs. */
gdnn_status gdnn_predict_many(gdnn_net *net, int32_t input_count, const gdnn_tensor *const *inputs,
                              int32_t output_count, gdnn_tensor *const *outputs);

/** gdnn_forward() with any number of inputs and outputs. Takes ::GDNN_EVALUATION. */
gdnn_status gdnn_forward_many(gdnn_net *net, int32_t input_count, const gdnn_tensor *const *inputs,
                              int32_t output_count, gdnn_tensor *const *outputs, int32_t flags);

/** gdnn_backward() with any number of outputs and inputs. A NULL output gradient counts as zero. A NULL input
 * gradient is not computed, and an `input_count` of 0 asks for none. Takes ::GDNN_NO_PARAMETER_GRADIENTS. */
gdnn_status gdnn_backward_many(gdnn_net *net, int32_t output_count,
                               const gdnn_tensor *const *output_gradients, int32_t input_count,
                               gdnn_tensor *const *input_gradients, int32_t flags);

/** @} */
/** @defgroup losses Losses
 * Nothing broadcasts: a target has exactly the shape that its loss names.
 * @{ */

/** Keys of gdnn_loss_set() and gdnn_loss_get(). */
enum gdnn_loss_key {
    GDNN_REDUCTION = 101,       /**< All but a custom loss: one of ::gdnn_reduction. */
    GDNN_LOSS_SCALE = 102,      /**< All: multiplies the loss and its gradient. Default 1. */
    GDNN_HUBER_DELTA = 103,     /**< Huber: where it turns from square to linear. Default 1. */
    GDNN_LABEL_SMOOTHING = 104, /**< Cross-entropy: the target's share that is spread evenly. Default 0. */
    GDNN_IGNORE_INDEX = 105,    /**< Cross-entropy: a label that counts for nothing. Default -100. */
    GDNN_CLASS_AXIS = 106       /**< Cross-entropy: default 1; -1 suits (batch, time, classes). */
};

/** How the terms of a loss become one number. */
enum gdnn_reduction {
    GDNN_MEAN = 0, /**< Their mean. The default. */
    GDNN_SUM = 1   /**< Their sum. */
};

/** `(y - target)^2` for each element. The target has the shape of `y`. */
gdnn_loss *gdnn_mse(gdnn_context *ctx);

/** `|y - target|` for each element. */
gdnn_loss *gdnn_l1(gdnn_context *ctx);

/** Half the squared error of each element up to ::GDNN_HUBER_DELTA, and linear beyond. */
gdnn_loss *gdnn_huber(gdnn_context *ctx);

/** The cross-entropy of `sigmoid(y)` for each logit. The target holds probabilities, shaped like `y`. */
gdnn_loss *gdnn_binary_cross_entropy(gdnn_context *ctx);

/** The cross-entropy of `softmax(y)` for logits `y`, (batch, classes, ...). The target holds class indices,
 * in the shape of `y` without the class axis, or else probabilities, in the shape of `y`. */
gdnn_loss *gdnn_cross_entropy(gdnn_context *ctx);

/** Copies a weight for each class into a cross-entropy. NULL removes them. */
gdnn_status gdnn_write_class_weights(gdnn_loss *loss, const gdnn_tensor *weights);

/** Frees the loss. */
void gdnn_loss_free(gdnn_loss *loss);

/** Sets a ::gdnn_loss_key. A key that does not apply to this loss fails. */
gdnn_status gdnn_loss_set(gdnn_loss *loss, int32_t key, double value);

/** Reads a ::gdnn_loss_key. */
gdnn_status gdnn_loss_get(const gdnn_loss *loss, int32_t key, double *value);

/** Writes the loss to `value` and its gradient with respect to `y` to `dy`; either may be NULL. A loss that
 * is not finite is reported as it is, with NaN throughout `dy`, so that the step which follows is refused. */
gdnn_status gdnn_loss_eval(gdnn_loss *loss, const gdnn_tensor *y, const gdnn_tensor *target, double *value,
                           gdnn_tensor *dy);

/** gdnn_loss_eval() with each example's terms multiplied by its weight. `weights` is (batch), or NULL. A mean
 * divides by what it would without them. */
gdnn_status gdnn_loss_eval_weighted(gdnn_loss *loss, const gdnn_tensor *y, const gdnn_tensor *target,
                                    const gdnn_tensor *weights, double *value, gdnn_tensor *dy);

/** Writes the position of the first largest element along the last axis of `y` to `indices`, as I32. NaN
 * counts as the largest. */
gdnn_status gdnn_argmax(const gdnn_tensor *y, gdnn_tensor *indices);

/** The fraction of `labels` that are the gdnn_argmax() of `y`. Negative labels are left out. It is 0 if none
 * remain. */
gdnn_status gdnn_accuracy(const gdnn_tensor *y, const gdnn_tensor *labels, double *fraction);

/** @} */
/** @defgroup optimizers Optimizers
 * An optimizer updates the parameters of one layer, which may be a whole model or a part. The layer stays the
 * host's to free. docs/optimizers.md gives each rule.
 * @{ */

/** Keys of gdnn_optimizer_set() and gdnn_optimizer_get(). */
enum gdnn_optimizer_key {
    GDNN_LEARNING_RATE = 201, /**< All. */
    GDNN_WEIGHT_DECAY = 202,  /**< All. Default 0, but 0.01 for AdamW and 0.1 for Muon. */
    GDNN_MOMENTUM = 203,      /**< SGD and RMSProp, default 0; Muon, default 0.95. */
    GDNN_NESTEROV = 204,      /**< 1 looks ahead along the momentum. SGD, default 0; Muon, default 1. */
    GDNN_BETA1 = 205,         /**< Adam, AdamW, Lion and Muon. Default 0.9. */
    GDNN_BETA2 = 206,         /**< Adam, AdamW and Muon, default 0.999; Lion, default 0.99. */
    GDNN_ALPHA = 207,         /**< RMSProp: decay of the mean square. Default 0.99. */
    GDNN_RHO = 208,           /**< Adadelta: decay of both mean squares. Default 0.9. */
    GDNN_EPSILON = 209,       /**< AdaGrad, default 1e-10; Adadelta, 1e-6; RMSProp, Adam(W) and Muon, 1e-8. */
    GDNN_CLIP_NORM = 210,     /**< All: a step's gdnn_clip_gradient_norm(). Default `FLT_MAX`, for none. */
    GDNN_CLIP_VALUE = 211,    /**< All: likewise gdnn_clip_gradient_value(), which comes first. */
    GDNN_STEP_COUNT = 212,    /**< All: the steps taken so far, for a schedule to go by. */
    GDNN_PLATEAU_BEST = 213,  /**< All: the best metric of gdnn_schedule_plateau(). At first `FLT_MAX`. */
    GDNN_PLATEAU_COUNT = 214, /**< All: its calls since then, or since the rate was last reduced. */
    GDNN_RATE_SCALE = 215     /**< For gdnn_optimizer_set_for(): multiplies the learning rate. Default 1. */
};

/** Gradient descent: plain, or with ::GDNN_MOMENTUM and ::GDNN_NESTEROV. */
gdnn_optimizer *gdnn_sgd(gdnn_context *ctx, gdnn_layer *layer, double learning_rate);

/** AdaGrad. A usual rate is 0.01. */
gdnn_optimizer *gdnn_adagrad(gdnn_context *ctx, gdnn_layer *layer, double learning_rate);

/** RMSProp. A usual rate is 0.001. */
gdnn_optimizer *gdnn_rmsprop(gdnn_context *ctx, gdnn_layer *layer, double learning_rate);

/** Adadelta. The usual rate is 1. */
gdnn_optimizer *gdnn_adadelta(gdnn_context *ctx, gdnn_layer *layer, double learning_rate);

/** Adam, whose weight decay joins the gradient. A usual rate is 0.001. */
gdnn_optimizer *gdnn_adam(gdnn_context *ctx, gdnn_layer *layer, double learning_rate);

/** AdamW, whose weight decay shrinks the weights directly. A usual rate is 0.001. */
gdnn_optimizer *gdnn_adamw(gdnn_context *ctx, gdnn_layer *layer, double learning_rate);

/** Lion, which moves each weight by the rate, along the sign of a momentum. A usual rate is 0.0001. */
gdnn_optimizer *gdnn_lion(gdnn_context *ctx, gdnn_layer *layer, double learning_rate);

/** Muon, which orthogonalises the momentum of each weight matrix. Vectors and embeddings follow AdamW, with
 * the same rate and decay. A usual rate is 0.001. */
gdnn_optimizer *gdnn_muon(gdnn_context *ctx, gdnn_layer *layer, double learning_rate);

/** Frees the optimizer. */
void gdnn_optimizer_free(gdnn_optimizer *optimizer);

/** Sets a ::gdnn_optimizer_key, at any time between steps. A key that does not apply to the rule fails. */
gdnn_status gdnn_optimizer_set(gdnn_optimizer *optimizer, int32_t key, double value);

/** Reads a ::gdnn_optimizer_key. */
gdnn_status gdnn_optimizer_get(const gdnn_optimizer *optimizer, int32_t key, double *value);

/** Gives the parameters that `pattern` selects a ::GDNN_RATE_SCALE or ::GDNN_WEIGHT_DECAY of their own. */
gdnn_status gdnn_optimizer_set_for(gdnn_optimizer *optimizer, const char *pattern, int32_t key, double value);

/** Updates each parameter that has a gradient, and consumes that gradient. Gives ::GDNN_INVALID_STATE if none
 * has one. If a gradient is not finite, gives ::GDNN_NOT_FINITE, discards the gradients, and leaves weights,
 * state and running statistics as the last step left them. For statistics that is the last step of any
 * optimizer on the context's layers, and those outside this optimizer's layer go back only if the loss was
 * not finite. */
gdnn_status gdnn_optimizer_step(gdnn_optimizer *optimizer);

/** @} */
/** @defgroup training Training
 * @{ */

/** gdnn_forward(), gdnn_loss_eval(), gdnn_backward() and gdnn_optimizer_step() in one call: the same bits,
 * sooner. ::GDNN_NOT_FINITE and a failed callback have the effects that they have in those calls, except that
 * recurrent states stay where they were, whereas gdnn_forward() would have moved them. `value` may be NULL,
 * and is written for ::GDNN_NOT_FINITE too. */
gdnn_status gdnn_train_step(gdnn_net *net, gdnn_loss *loss, gdnn_optimizer *optimizer, const gdnn_tensor *x,
                            const gdnn_tensor *target, double *value);

/** gdnn_train_step() with any number of inputs, and `weights` as for gdnn_loss_eval_weighted(). The net must
 * have one output. */
gdnn_status gdnn_train_step_many(gdnn_net *net, gdnn_loss *loss, gdnn_optimizer *optimizer,
                                 int32_t input_count, const gdnn_tensor *const *inputs,
                                 const gdnn_tensor *target, const gdnn_tensor *weights, double *value);

/** Keys of gdnn_batches_set() and gdnn_batches_get(). */
enum gdnn_batches_key {
    /** Batches drawn so far, over all epochs, up to 2^53. Setting it resumes the same order from there. */
    GDNN_POSITION = 301,
    /** 1, the default, draws each epoch in a new order; 0 keeps the examples' own. */
    GDNN_SHUFFLE = 302,
    /** 1 leaves out an epoch's last batch if it is short. Default 0. */
    GDNN_DROP_LAST = 303,
    /** Read-only: the batches in an epoch. */
    GDNN_BATCHES_PER_EPOCH = 304,
    /** The seed of the order. Defaults to the context's. */
    GDNN_SHUFFLE_SEED = 305
};

/** Makes an endless order over `example_count` examples, each once an epoch. A `batch_size` of 1 gives
 * stochastic descent, and one of `example_count` or more the full batch. */
gdnn_batches *gdnn_batches_create(gdnn_context *ctx, int64_t example_count, int64_t batch_size);

/** Frees the order. */
void gdnn_batches_free(gdnn_batches *batches);

/** Sets a ::gdnn_batches_key. Call gdnn_batches_next() before gathering again. */
gdnn_status gdnn_batches_set(gdnn_batches *batches, int32_t key, int64_t value);

/** Reads a ::gdnn_batches_key. */
gdnn_status gdnn_batches_get(const gdnn_batches *batches, int32_t key, int64_t *value);

/** Makes gathering give only this rank's part of each batch. The parts differ by at most one row, and may
 * have none. They are disjoint if all ranks have one seed and position, which gdnn_distribute() sees to. */
gdnn_status gdnn_batches_shard(gdnn_batches *batches, int64_t rank, int64_t rank_count);

/** Moves to the next batch, and to the next epoch after the last. */
gdnn_status gdnn_batches_next(gdnn_batches *batches);

/** Copies the current batch's rows of `examples`, (example_count, ...), to `batch`, keeping their type. Call
 * it once for each array: inputs, labels, weights. A wrapped `batch` must have just the result's type. */
gdnn_status gdnn_batches_gather(gdnn_batches *batches, const gdnn_tensor *examples, gdnn_tensor *batch);

/** Like gdnn_batches_gather(), but gives F32 `element * scale + shift` from any type: a scale of 1.0 / 255
 * takes bytes to [0, 1]. */
gdnn_status gdnn_batches_gather_scaled(gdnn_batches *batches, const gdnn_tensor *examples, double scale,
                                       double shift, gdnn_tensor *batch);

/** @} */
/** @defgroup distributed Several machines
 * Each rank holds the whole model and takes a part of each batch; docs/distributed.md has the rest. All ranks
 * make these calls together, and they succeed on all or fail on all: where the cause lies with another rank,
 * with ::GDNN_RANK_FAILED. Only a failed callback, bad options, or a NULL optimizer or first argument leave
 * the others waiting. A step that fails discards its gradients and its changes to running statistics. A
 * failed callback may leave gdnn_distribute() with part of rank 0's weights copied.
 * @{ */

/** What gdnn_distribute() needs. Its callbacks keep the rules of gdnn_custom_layer()'s. */
typedef struct gdnn_distribute_options {
    uint64_t struct_size; /**< `sizeof(gdnn_distribute_options)` */
    int64_t rank;         /**< This one's number, from 0. */
    int64_t rank_count;   /**< From 1 to ::GDNN_MAX_GROUP. */
    int64_t bucket_size;  /**< The most gradient elements in one all-reduce. Default 2^22. */
    void *user;           /**< Passed to each callback. */
    /** Replaces `values`, a vector of F32, by its sum over the ranks, giving all of them the same bits. */
    int32_t (*all_reduce)(void *user, gdnn_tensor *values);
    /** Runs once when the optimizer is freed or distributed anew, unless this call failed. May be NULL. */
    void (*release)(void *user);
} gdnn_distribute_options;

/** Joins the optimizer to those of the other ranks, which must be like it, and copies rank 0's parameters and
 * buffers to all. Gives `net` a dropout stream that no other rank has, and makes `batches` a shard of rank
 * 0's order; either may be NULL. To resume a run, load the checkpoint on every rank first. From now on
 * gdnn_optimizer_step() and gdnn_train_step() refuse the optimizer: use gdnn_distributed_step() and
 * gdnn_distributed_train_step(). */
gdnn_status gdnn_distribute(gdnn_optimizer *optimizer, gdnn_net *net, gdnn_batches *batches,
                            const gdnn_distribute_options *options);

/** gdnn_train_step_many() on the batch that the ranks' inputs make up, however unevenly: a rank may have no
 * rows. `value` is the loss of that whole batch. Clipping applies to the combined gradient. Batch norm
 * normalises each rank's rows apart, and its running statistics are averaged. */
gdnn_status gdnn_distributed_train_step(gdnn_net *net, gdnn_loss *loss, gdnn_optimizer *optimizer,
                                        int32_t input_count, const gdnn_tensor *const *inputs,
                                        const gdnn_tensor *target, const gdnn_tensor *weights, double *value);

/** gdnn_optimizer_step() on the mean of the ranks' gradients, each weighted by the number of `examples` that
 * it is a mean of, which may be 0. A rank whose own work failed passes -1, to fail the step on all. */
gdnn_status gdnn_distributed_step(gdnn_optimizer *optimizer, double examples);

/** @} */
/** @defgroup schedules Schedules
 * Each sets the optimizer's learning rate for a `step`, or an epoch, counted from 0. Unlike formulas that
 * call libm, they give the same bits on every machine.
 * @{ */

/** `first_rate factor^floor(step / period)` */
gdnn_status gdnn_schedule_step(gdnn_optimizer *optimizer, int64_t step, double first_rate, int64_t period,
                               double factor);

/** `first_rate factor^step` */
gdnn_status gdnn_schedule_exponential(gdnn_optimizer *optimizer, int64_t step, double first_rate,
                                      double factor);

/** Rises in a line to `peak_rate` over `warm_up_steps`, then falls along half a cosine to `last_rate` at
 * `total_steps`, and stays there. In the warm-up the rate is `peak_rate (step + 1) / (warm_up_steps + 1)`. */
gdnn_status gdnn_schedule_cosine(gdnn_optimizer *optimizer, int64_t step, double peak_rate,
                                 int64_t total_steps, int64_t warm_up_steps, double last_rate);

/** PyTorch's OneCycleLR with its defaults, which also cycles the momentum or first beta of a rule that has
 * one. Past `total_steps` it keeps its last values. */
gdnn_status gdnn_schedule_one_cycle(gdnn_optimizer *optimizer, int64_t step, double peak_rate,
                                    int64_t total_steps);

/** Multiplies the rate by `factor` once `metric` has failed to fall, by a ten-thousandth of its best, in more
 * than `patience` calls. NaN counts as failing to fall. */
gdnn_status gdnn_schedule_plateau(gdnn_optimizer *optimizer, double metric, double factor, int64_t patience);

/** @} */
/** @defgroup custom The host's own layers and losses
 * Callbacks run on the calling thread, in the host's floating-point mode, and return 0 for success; anything
 * else fails the call with ::GDNN_CALLBACK_FAILED. Such a call may have written its outputs and running
 * statistics, and a backward discards all of the net's gradients. A callback's tensors are in public layouts,
 * belong to the library and last until it returns. It may not use the running net, loss or optimizer.
 * @{ */

/** What gdnn_custom_layer() needs. */
typedef struct gdnn_custom_layer_options {
    uint64_t struct_size; /**< `sizeof(gdnn_custom_layer_options)` */
    int64_t input_count;  /**< Default 1. */
    const char *name;     /**< For messages and summaries. May be NULL. */
    void *user;           /**< Passed to each callback. */
    /** Writes the output's rank and up to ::GDNN_MAX_RANK sizes, given inputs that have shapes and no data.
     * Leave it NULL for the shape of the first input. */
    int32_t (*shape)(void *user, const gdnn_tensor *const *inputs, int32_t *rank, int64_t *shape);
    /** Writes `output`. `training` is 1 or 0. */
    int32_t (*forward)(void *user, const gdnn_tensor *const *inputs, const gdnn_tensor *const *parameters,
                       gdnn_tensor *output, int32_t training);
    /** Overwrites each gradient of an input or a parameter that is not NULL. */
    int32_t (*backward)(void *user, const gdnn_tensor *const *inputs, const gdnn_tensor *const *parameters,
                        const gdnn_tensor *output, const gdnn_tensor *output_gradient,
                        gdnn_tensor *const *input_gradients, gdnn_tensor *const *parameter_gradients);
    /** Runs once when the layer and its clones are gone, unless making it failed. May be NULL. */
    void (*release)(void *user);
} gdnn_custom_layer_options;

/** Makes a layer from callbacks. Its parameters, at most ::GDNN_MAX_PORTS, take `names` of up to 39 bytes and
 * start as copies of `values`. */
gdnn_layer *gdnn_custom_layer(gdnn_context *ctx, int32_t parameter_count, const char *const *names,
                              const gdnn_tensor *const *values, const gdnn_custom_layer_options *options);

/** What gdnn_custom_loss() needs. */
typedef struct gdnn_custom_loss_options {
    uint64_t struct_size; /**< `sizeof(gdnn_custom_loss_options)` */
    void *user;           /**< Passed to each callback. */
    /** Writes the loss, already reduced, and its gradient unless `dy` is NULL. `target` and `weights` are as
     * the host passed them, and either may be NULL. */
    int32_t (*evaluate)(void *user, const gdnn_tensor *y, const gdnn_tensor *target,
                        const gdnn_tensor *weights, double *value, gdnn_tensor *dy);
    /** Runs once when the loss is freed, unless making it failed. May be NULL. */
    void (*release)(void *user);
} gdnn_custom_loss_options;

/** Makes a loss from a callback. Its only key is ::GDNN_LOSS_SCALE. */
gdnn_loss *gdnn_custom_loss(gdnn_context *ctx, const gdnn_custom_loss_options *options);

/** Compares backward with finite differences, for the parameters and real inputs of `layer`, under `loss` and
 * `target`, or under a random projection of the outputs if `loss` is NULL. Writes the largest relative error
 * to `error` unless that is NULL, and gives ::GDNN_WRONG_GRADIENT, naming the tensor, if that is above
 * `tolerance`; 0.01 suits float32. It runs in training mode, samples large tensors, skips frozen parameters
 * and leaves the layer as it was. An output that is not finite gives ::GDNN_NOT_FINITE, and one that changes
 * from call to call ::GDNN_INVALID_STATE. */
gdnn_status gdnn_check_gradients(gdnn_layer *layer, gdnn_loss *loss, int32_t input_count,
                                 const gdnn_tensor *const *inputs, const gdnn_tensor *target,
                                 double tolerance, double *error);

/** @} */
/** @defgroup gemm Matrix products
 * @{ */

/** `C = alpha op(A) op(B) + beta C` on row-major matrices, as BLAS defines it. `op(A)` is m x k and `op(B)`
 * is k x n; `trans_a` and `trans_b` are 1 to transpose, or 0. `lda`, `ldb` and `ldc` are the distances
 * between stored rows. With `beta` 0, C is not read; with `alpha` or `k` 0, A and B are not. C may not
 * overlap them. */
gdnn_status gdnn_sgemm(gdnn_context *ctx, int32_t trans_a, int32_t trans_b, int64_t m, int64_t n, int64_t k,
                       float alpha, const float *a, int64_t lda, const float *b, int64_t ldb, float beta,
                       float *c, int64_t ldc);

/** @} */
/** @defgroup files Files
 * Models and checkpoints are safetensors files, with the names and layouts of PyTorch's `state_dict`;
 * docs/files.md gives the format and its limits. A call that writes to a path replaces the file in one step,
 * so that a failure or a kill leaves the old one whole. One that writes to `bytes` makes it U8 of rank 1. In
 * a build made with `IO=0` all of these fail with ::GDNN_UNSUPPORTED.
 * @{ */

/** What a run needs, beside its model, to go on. To save several models, put them in one container. */
typedef struct gdnn_training_state {
    uint64_t struct_size;              /**< `sizeof(gdnn_training_state)` */
    int64_t optimizer_count;           /**< The length of `optimizers`. */
    int64_t net_count;                 /**< The length of `nets`. */
    int64_t batches_count;             /**< The length of `batches`. */
    gdnn_optimizer *const *optimizers; /**< Each on the model or a part: its settings, counts and state. */
    gdnn_net *const *nets;             /**< Their random streams and recurrent states. */
    gdnn_batches *const *batches;      /**< Their orders and positions. */
} gdnn_training_state;

/** Options of gdnn_save() and gdnn_save_bytes(). */
typedef struct gdnn_save_options {
    uint64_t struct_size;                /**< `sizeof(gdnn_save_options)` */
    int64_t metadata_count;              /**< The host's own keys and values: at most 65,536 pairs. */
    const char *const *metadata_keys;    /**< Distinct, in UTF-8, and not starting with "gdnn.". */
    const char *const *metadata_values;  /**< In UTF-8. */
    const gdnn_training_state *training; /**< Makes the file a checkpoint. */
} gdnn_save_options;

/** Writes a model's architecture, parameters and buffers. Equal states give equal bytes. */
gdnn_status gdnn_save(gdnn_layer *model, const char *path, const gdnn_save_options *options);

/** gdnn_save() into memory. */
gdnn_status gdnn_save_bytes(gdnn_layer *model, gdnn_tensor *bytes, const gdnn_save_options *options);

/** Opens a safetensors file from any writer, and checks its header. */
gdnn_file *gdnn_file_open(gdnn_context *ctx, const char *path);

/** gdnn_file_open() over the host's `data`, which must be valid whenever the file is used. */
gdnn_file *gdnn_file_wrap(gdnn_context *ctx, const void *data, int64_t size);

/** Closes the file. What was loaded from it does not need it. */
void gdnn_file_free(gdnn_file *file);

/** Builds the model that gdnn_save() wrote, in the file's context. One that holds a gdnn_custom_layer() gives
 * ::GDNN_UNSUPPORTED: build it in code, and call gdnn_load_weights(). */
gdnn_layer *gdnn_load_model(gdnn_file *file);

/** Sets the parameters and buffers of `model` that `pattern` selects, or all if it is NULL, converting F16,
 * BF16 and F64. Gives ::GDNN_SHAPE_MISMATCH if a selected tensor is missing, unexpected or misshapen. All is
 * checked before anything changes. Only a disk that fails during the read itself leaves the model partly
 * loaded, which gives ::GDNN_IO_ERROR and a message that says so. */
gdnn_status gdnn_load_weights(gdnn_file *file, gdnn_layer *model, const char *pattern);

/** Resumes a run, to the same bits: gdnn_load_weights(), and then the layers' settings, what is frozen, the
 * gradients not yet consumed, and `training`. Each of its lists must be like the one saved, or else empty. */
gdnn_status gdnn_load_checkpoint(gdnn_file *file, gdnn_layer *model, const gdnn_training_state *training);

/** Every tensor that the latest load found not to fit, a line for each, or "". The error message holds as
 * many as it has room for. Valid until the next load. */
const char *gdnn_file_mismatches(const gdnn_file *file);

/** The metadata under `key`, or NULL if there is none. Valid as long as the file. */
const char *gdnn_file_metadata(const gdnn_file *file, const char *key);

/** The name of tensor `index`, in alphabetical order, or NULL past the last. Valid as long as the file. */
const char *gdnn_file_tensor_name(const gdnn_file *file, int64_t index);

/** Reads one tensor. F16 and BF16 become F32, BOOL becomes U8, and other integers widen to I32 or I64. */
gdnn_tensor *gdnn_load_tensor(gdnn_file *file, const char *name);

/** Reads a `.npy` file of any version, byte order or axis order, widening as gdnn_load_tensor() does. */
gdnn_tensor *gdnn_load_npy(gdnn_context *ctx, const char *path);

/** gdnn_load_npy() from memory. */
gdnn_tensor *gdnn_load_npy_bytes(gdnn_context *ctx, const void *data, int64_t size);

/** Writes a tensor as a `.npy` file. */
gdnn_status gdnn_save_npy(const gdnn_tensor *tensor, const char *path);

/** gdnn_save_npy() into memory. */
gdnn_status gdnn_save_npy_bytes(const gdnn_tensor *tensor, gdnn_tensor *bytes);

/** Reads an IDX file, MNIST's format, gzipped or plain. Signed bytes and 16-bit integers become I32. */
gdnn_tensor *gdnn_load_idx(gdnn_context *ctx, const char *path);

/** gdnn_load_idx() from memory. */
gdnn_tensor *gdnn_load_idx_bytes(gdnn_context *ctx, const void *data, int64_t size);

/** @} */

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
