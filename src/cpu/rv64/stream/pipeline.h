/* A model of an in-order core with one arithmetic unit and one memory unit, whose time goes by the
 * register group whatever `vl` is. It orders instances, and chooses among layouts. */
#ifndef CPU_RV64_STREAM_PIPELINE_H
#define CPU_RV64_STREAM_PIPELINE_H

#include "cpu/rv64/stream/code.h"

struct pipeline {
    struct loop_layout *layout;
    int64_t issue, free_at[2]; /* cycles */
    enum strip_length length;  /* that `vl` is set to */
};

/* An idle pipeline, for which every value is ready. */
struct pipeline pipeline_begin(struct loop_layout *layout);

/* When the instance would start if it came next. */
int64_t pipeline_start(const struct pipeline *pipeline, const struct instance *instance);

void pipeline_issue(struct pipeline *pipeline, struct instance *instance);

#endif
