/* These inline functions are compiled here for the portable set. The layers' tests reach the other sets. */
#include "kernels/functions.h"

#include "support/tensors.h"

#include <float.h>

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static const struct {
    const char *name;
    vec (*function)(vec);
    double (*exact)(double);
    double from, to; /* of one sign, and swept in equal ratios */
} sweeps[] = {
    {"exp", vec_exp, exp, -1e-9, -87},
    {"expm1", vec_expm1, expm1, -1e-30, -200},
    {"log1p", vec_log1p, log1p, 1e-30, 1},
    {"log1p", vec_log1p, log1p, -1e-30, -0.3},
    {"log", vec_log, log, 1e-37, 1e38},
    {"log", vec_log, log, 0.5, 2},
    {"sigmoid", vec_sigmoid, sigmoid, 1e-9, 1e4},
    {"sigmoid", vec_sigmoid, sigmoid, -1e-9, -87},
    {"tanh", vec_tanh, tanh, 1e-30, 1e30},
    {"tanh", vec_tanh, tanh, -1e-3, -10},
};

TEST_EACH(the_relative_error_is_a_few_roundings, COUNT(sweeps)) {
    const int points = 20000;
    for (int i = 0; i <= points; i++) {
        const float x = (float)(sweeps[_i].from * pow(sweeps[_i].to / sweeps[_i].from, (double)i / points));
        const double actual = sweeps[_i].function(vec_splat(x))[0], exact = sweeps[_i].exact(x);
        if (!(fabs(actual - exact) <= 3 * FLT_EPSILON * fabs(exact)))
            ck_abort_msg("%s(%.9g) is %.9g, expected %.9g", sweeps[_i].name, x, actual, exact);
    }
    ck_assert(isnan(sweeps[_i].function(vec_splat(NAN))[0]));
}
