/* gdnn computes in one floating-point mode, whatever the host's: round to nearest, no traps, denormals
 * flushed. A public call that does arithmetic, or so much as compares floats, starts with
 * GDNN_OWN_FLOAT_MODE, which holds until it returns. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)

typedef uint32_t gdnn_float_mode;

static inline void gdnn_set_float_mode(const gdnn_float_mode *mode) {
    __asm__ volatile("ldmxcsr %0" : : "m"(*mode) : "memory");
}

/* Returns the mode that it replaces. */
static inline gdnn_float_mode gdnn_enter_float_mode(void) {
    gdnn_float_mode host;
    __asm__ volatile("stmxcsr %0" : "=m"(host));
    /* Flush to zero, no traps, denormals are zero. Raised flags stay, as clearing them is slow. */
    const gdnn_float_mode own = 0x9FC0 | (host & 0x3F);
    gdnn_set_float_mode(&own);
    return host;
}

#elif defined(__aarch64__)

typedef uint64_t gdnn_float_mode;

static inline void gdnn_set_float_mode(const gdnn_float_mode *mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(*mode) : "memory");
}

static inline gdnn_float_mode gdnn_enter_float_mode(void) {
    gdnn_float_mode host;
    __asm__ volatile("mrs %0, fpcr" : "=r"(host));
    const gdnn_float_mode own = 1 << 24; /* FZ */
    gdnn_set_float_mode(&own);
    return host;
}

#else

#include <fenv.h>

typedef fenv_t gdnn_float_mode;

static inline void gdnn_set_float_mode(const gdnn_float_mode *mode) {
    fesetenv(mode);
}

static inline gdnn_float_mode gdnn_enter_float_mode(void) {
    gdnn_float_mode host;
    fegetenv(&host);
    fesetenv(FE_DFL_ENV);
    return host;
}

#endif

#define GDNN_OWN_FLOAT_MODE                                                                       \
    __attribute__((cleanup(gdnn_set_float_mode), unused)) const gdnn_float_mode host_float_mode = \
        gdnn_enter_float_mode()
