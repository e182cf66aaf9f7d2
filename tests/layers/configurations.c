/* A file may hold a configuration that no constructor would make. */
#include "layers/kinds.h"
#include "layers/passes.h"

static gdnn_layer *conv(void) {
    return gdnn_conv2d(ctx, 1, 1, 3, 3, NULL);
}

static gdnn_layer *pool(void) {
    return gdnn_avg_pool1d(ctx, 2, NULL);
}

static gdnn_layer *adaptive_pool(void) {
    return gdnn_adaptive_avg_pool1d(ctx, 2);
}

static gdnn_layer *permute(void) {
    return gdnn_permute(ctx, 1, (int32_t[]){0});
}

static gdnn_layer *reshape(void) {
    return gdnn_reshape(ctx, SHAPE(1));
}

/* Each replaces one list of a sound layer. */
static const struct {
    gdnn_layer *(*make)(void);
    const char *field;
    gdnn_shape list;
    const char *words;
} lists[] = {
    {conv, "size", {3, {3, 3, 3}}, "conv: a window has 1 or 2 axes, got size (3, 3, 3)"},
    {conv, "stride", {1, {1}}, "stride (1) does not fit size (3, 3)"},
    {conv, "output_padding", {0}, "output_padding () does not fit size (3, 3)"},
    {pool, "dilation", {1, {2}}, "dilation must be 1, got 2"},
    {adaptive_pool, "size", {0}, "an output has 1 or 2 axes, got size ()"},
    {permute, "axes", {0}, "rank must be from 1 to 8, got 0"},
    {reshape, "shape", {1, {-2}}, "has a negative size"},
};

TEST_EACH(a_list_that_does_not_suit_the_kind_is_refused, COUNT(lists)) {
    gdnn_layer *sound = KEEP(lists[_i].make());
    const gdnn_field *field = sound->kind->fields;
    while (strcmp(field->name, lists[_i].field) != 0)
        field++;
    memcpy((char *)sound->config + field->offset, &lists[_i].list, sizeof(gdnn_shape));
    REFUSED(gdnn_layer_declare(ctx, sound->kind, sound->config), GDNN_INVALID_ARGUMENT, lists[_i].words);
}

TEST(a_kind_is_found_by_its_whole_name) {
    ck_assert_ptr_eq(gdnn_find_kind("conv"), KEEP(conv())->kind);
    ck_assert_ptr_null(gdnn_find_kind("con"));
    ck_assert_ptr_null(gdnn_find_kind("custom"));
}
