/* What the fuzzers share. Each input gets a context of its own, whose memory is capped. */
#pragma once

#include <gdnn.h>
#include <stdbool.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

extern gdnn_context *ctx;

/* Each fuzzer's own. It must free all that it makes. */
void fuzz(const uint8_t *data, size_t size);

/* A finding. libFuzzer keeps the input. */
#define REQUIRE(condition) ((condition) ? (void)0 : report(__FILE__, __LINE__, #condition))
_Noreturn void report(const char *file, int line, const char *condition);

/* Says whether a reader gave its handle, and requires a fitting error if it did not. */
bool loaded(const void *handle);

/* The same type, shape and bytes. */
bool identical(const gdnn_tensor *a, const gdnn_tensor *b);

/* Saving the model, loading it and saving it again gives the same bytes. */
void require_round_trip(gdnn_layer *model);

/* libFuzzer's. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
