#include "core/system.h"
#include "support/machine.h"

#include <math.h>

static int64_t get(int32_t key) {
    int64_t value;
    OK(gdnn_context_get(ctx, key, &value));
    return value;
}

TEST(keys_read_back_and_bad_values_change_nothing) {
    const int64_t threads = get(GDNN_THREADS);
    OK(gdnn_context_set(ctx, GDNN_SEED, -7));
    OK(gdnn_context_set(ctx, GDNN_THREADS, 3));
    FAILS(gdnn_context_set(ctx, GDNN_THREADS, GDNN_MAX_THREADS + 1), GDNN_INVALID_ARGUMENT, "got 257");
    FAILS(gdnn_context_set(ctx, GDNN_THREADS, -1), GDNN_INVALID_ARGUMENT, "got -1");
    FAILS(gdnn_context_set(ctx, GDNN_KERNELS, GDNN_LAST_ISA + 1), GDNN_INVALID_ARGUMENT,
          "no instruction set");
    FAILS(gdnn_context_set(ctx, GDNN_KERNELS, -1), GDNN_INVALID_ARGUMENT, "no instruction set");
    FAILS(gdnn_context_get(ctx, GDNN_BETA1, &(int64_t){0}), GDNN_INVALID_ARGUMENT, "GDNN_BETA1 is not a key");
    FAILS(gdnn_context_set(ctx, GDNN_GEMM_BACKEND, 2), GDNN_INVALID_ARGUMENT, "no backend");
    FAILS(gdnn_context_set(ctx, GDNN_BETA1, 0), GDNN_INVALID_ARGUMENT, "GDNN_BETA1 is not a key");
    FAILS(gdnn_context_get(ctx, GDNN_SEED, NULL), GDNN_INVALID_ARGUMENT, "value is NULL");
    ck_assert(get(GDNN_SEED) == -7 && get(GDNN_THREADS) == 3);
    OK(gdnn_context_set(ctx, GDNN_THREADS, 0));
    ck_assert_int_eq(get(GDNN_THREADS), threads);
}

TEST(the_best_kernels_are_the_default_and_absent_ones_are_unsupported) {
    static const char *const names[] = {"", "portable", "avx2", "avx512", "neon"};
    const int64_t first = get(GDNN_KERNELS);
    int64_t best = 0;
    FOR_EACH_ISA(isa) {
        ck_assert_str_eq(gdnn_context_kernels(ctx), names[best = isa]);
    }
    ck_assert_int_eq(first, best);
    const int64_t foreign = best == GDNN_KERNELS_NEON ? GDNN_KERNELS_AVX2 : GDNN_KERNELS_NEON;
    FAILS(gdnn_context_set(ctx, GDNN_KERNELS, foreign), GDNN_UNSUPPORTED, names[foreign]);
    ck_assert_int_eq(get(GDNN_KERNELS), best);
}

TEST(cblas_is_there_only_if_it_was_built_in) {
#ifdef GDNN_WITH_CBLAS
    OK(gdnn_context_set(ctx, GDNN_GEMM_BACKEND, GDNN_BACKEND_CBLAS));
    ck_assert_int_eq(get(GDNN_GEMM_BACKEND), GDNN_BACKEND_CBLAS);
#else
    FAILS(gdnn_context_set(ctx, GDNN_GEMM_BACKEND, GDNN_BACKEND_CBLAS), GDNN_UNSUPPORTED, "BLAS=");
    ck_assert_int_eq(get(GDNN_GEMM_BACKEND), GDNN_BACKEND_BUILTIN);
#endif
}

TEST(the_library_is_of_the_headers_version) {
    ck_assert_str_eq(gdnn_version(), GDNN_VERSION);
}

static void ignore(void *user, void *block) {}

TEST(options_may_be_older_or_newer_than_the_library) {
    struct {
        gdnn_dense_options known;
        int64_t later;
    } newer = {{sizeof newer, .no_bias = 1}, 0};
    expect_shape(flat_parameters(KEEP(gdnn_dense(ctx, 2, 3, &newer.known))), SHAPE(6));
    expect_shape(flat_parameters(KEEP(gdnn_dense(ctx, 2, 3, (&(gdnn_dense_options){8, .no_bias = 1})))),
                 SHAPE(9));
    newer.later = 1;
    REFUSED(gdnn_dense(ctx, 2, 3, &newer.known), GDNN_UNSUPPORTED, "lacks");
    static const uint64_t never_sizes[] = {0, 14, 1 << 20};
    for (int i = 0; i < COUNT(never_sizes); i++)
        REFUSED(gdnn_dense(ctx, 2, 3, &(gdnn_dense_options){.struct_size = never_sizes[i]}),
                GDNN_INVALID_ARGUMENT, "struct_size");
    ck_assert(!gdnn_context_create(&(gdnn_context_options){0}));
    ck_assert(
        !gdnn_context_create(&(gdnn_context_options){sizeof(gdnn_context_options), .deallocate = ignore}));
}

static gdnn_tensor *drawn_weights(void) {
    return flat_parameters(KEEP(gdnn_dense(ctx, 100, 99, NULL)));
}

TEST(a_seed_restarts_uniform_draws_that_differ_between_layers) {
    OK(gdnn_context_set(ctx, GDNN_SEED, 5));
    gdnn_tensor *first = drawn_weights(), *second = drawn_weights();
    OK(gdnn_context_set(ctx, GDNN_SEED, 6));
    gdnn_tensor *other = drawn_weights();
    OK(gdnn_context_set(ctx, GDNN_SEED, 5));
    expect_equal(drawn_weights(), first);
    double square = 0, with_second = 0, with_other = 0, peak = 0;
    for (int i = 0; i < 9999; i++) {
        const double w = floats(first)[i];
        peak = fmax(peak, fabs(w));
        square += w * w;
        with_second += w * floats(second)[i];
        with_other += w * floats(other)[i];
    }
    ck_assert(peak > 0.099 && peak <= 0.1); /* 1 / sqrt(inputs) */
    ck_assert_double_eq_tol(square / 9999, 0.01 / 3, 1e-4);
    ck_assert(fabs(with_second) < 0.04 * square && fabs(with_other) < 0.04 * square);
}

TEST(the_null_of_a_failed_constructor_keeps_its_message) {
    ck_assert_str_eq(gdnn_error_message(ctx), "");
    gdnn_layer *layer = gdnn_dense(ctx, 4, -2, NULL);
    gdnn_net *net = gdnn_net_create(ctx, layer);
    gdnn_optimizer *adam = gdnn_adam(ctx, layer, 0.1);
    FAILS(gdnn_train_step(net, KEEP(gdnn_mse(ctx)), adam, empty_tensor(), empty_tensor(), NULL),
          GDNN_INVALID_ARGUMENT, "dense: outputs must be from 1 to 2147483647, got -2");
}

TEST(null_handles_are_harmless) {
    ck_assert(!gdnn_dense(NULL, 1, 1, NULL) && !gdnn_relu(NULL) && !gdnn_sequential(NULL) && !gdnn_mse(NULL));
    ck_assert(!gdnn_graph(NULL, "x", "x") && !gdnn_net_create(NULL, NULL) && !gdnn_adam(NULL, NULL, 1));
    ck_assert(!gdnn_tensor_empty(NULL) && !gdnn_batches_create(NULL, 1, 1) && !gdnn_load_idx(NULL, ""));
    ck_assert(!gdnn_tensor_data(NULL) && !gdnn_tensor_count(NULL) && !gdnn_layer_retain(NULL));
    ck_assert(!gdnn_tensor_dtype(NULL) && !gdnn_tensor_rank(NULL) && !gdnn_tensor_shape(NULL));
    ck_assert(!gdnn_tensor_wrap(NULL, GDNN_F32, 0, NULL, &(float){0}) && !*gdnn_context_kernels(NULL));
    const gdnn_status statuses[] = {
        gdnn_context_get(NULL, GDNN_SEED, &(int64_t){0}),
        gdnn_context_set(NULL, GDNN_SEED, 1),
        gdnn_error_status(NULL),
        gdnn_append(NULL, NULL),
        gdnn_append(NULL, gdnn_relu(ctx)),
        gdnn_tensor_reshape(NULL, 0, NULL),
        gdnn_tensor_rebind(NULL, 0, NULL, NULL),
        gdnn_predict(NULL, NULL, NULL),
        gdnn_forward(NULL, NULL, NULL),
        gdnn_backward(NULL, NULL, NULL),
        gdnn_net_reserve(NULL, 0, NULL, 0),
        gdnn_loss_eval(NULL, NULL, NULL, NULL, NULL),
        gdnn_optimizer_step(NULL),
        gdnn_optimizer_set(NULL, GDNN_BETA1, 0),
        gdnn_read_parameter(NULL, "", NULL),
        gdnn_weight_count(NULL, NULL),
        gdnn_write_flat_gradients(NULL, NULL),
        gdnn_discard_gradients(NULL),
        gdnn_batches_next(NULL),
    };
    for (int i = 0; i < COUNT(statuses); i++)
        ck_assert_msg(statuses[i] == GDNN_INVALID_ARGUMENT, "call %d gave %d", i, statuses[i]);
    ck_assert(strstr(gdnn_error_message(NULL), "no context"));
    gdnn_error_clear(NULL);
    gdnn_context_free(NULL);
    gdnn_tensor_free(NULL);
    gdnn_layer_free(NULL);
    gdnn_net_free(NULL);
    gdnn_loss_free(NULL);
    gdnn_optimizer_free(NULL);
    gdnn_batches_free(NULL);
}

TEST(a_message_stays_one_line_whatever_the_host_passes) {
    static char name[5000] = "%s\n\177\033[2J";
    memset(name + strlen(name), 'x', 4000);
    FAILS(gdnn_read_parameter(KEEP(gdnn_relu(ctx)), name, empty_tensor()), GDNN_INVALID_ARGUMENT, "%s");
    ck_assert(!strpbrk(gdnn_error_message(ctx), "\n\177\033"));
}

TEST(a_failure_stands_until_it_is_cleared) {
    FAILS(gdnn_context_set(ctx, GDNN_THREADS, -1), GDNN_INVALID_ARGUMENT, "GDNN_THREADS");
    OK(gdnn_context_set(ctx, GDNN_THREADS, 1));
    ck_assert_int_eq(gdnn_error_status(ctx), GDNN_INVALID_ARGUMENT);
    gdnn_error_clear(ctx);
    ck_assert_int_eq(gdnn_error_status(ctx), GDNN_OK);
    ck_assert_str_eq(gdnn_error_message(ctx), "");
}
