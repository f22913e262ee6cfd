/* What the fuzzers share. Any call may fail; none may crash, leak or hang. */
#ifndef FUZZ_EXERCISE_H
#define FUZZ_EXERCISE_H

#include "support/open_graph.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Refuses large blocks, so that a valid input with huge tensors ends quickly. */
extern const rvg_allocator modest_allocator;

/* On one thread, with that allocator. Null if the target is refused. */
rvg_context *modest_context(const char *target);

/* One runs what it compiles, and the other generates RVV code. They last as long as the process. */
rvg_context *native_context(void);
rvg_context *rvv_context(void);

/* A stream that discards what is written to it. */
FILE *nowhere(void);

/* Partitions, explains, compiles and executes. */
void exercise_graph(rvg_context *context, const rvg_graph *graph, rvg_format format);

/* Takes each unknown dimension as 2, exercises the graph on both contexts, and closes the model. */
void exercise_model(rvg_model *model, size_t choice);

#endif
