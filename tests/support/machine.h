/* Instruction sets, and memory that faults when it is overrun. */
#pragma once

#include "support/tensors.h"

/* Runs the statement after it on each instruction set that the CPU has, with `ctx` set to use it. */
#define FOR_EACH_ISA(isa) for (enum gdnn_kernel_set isa = switch_isa(0); isa; isa = switch_isa(isa))

/* Moves `ctx` on to the next set. After the last it returns to the best, and gives 0. */
enum gdnn_kernel_set switch_isa(enum gdnn_kernel_set previous);

/* `count` random floats that end at an unreadable page. They last until `fence`, 0 to 7, is used again. */
float *fenced_floats(int fence, int64_t count);
