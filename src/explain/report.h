/* What every format of report is written from. */
#ifndef EXPLAIN_REPORT_H
#define EXPLAIN_REPORT_H

#include <graph/explain.h>

#include "graph/ir.h"

/* Some of a program's steps. */
struct step_list {
    const rvg_program *program;
    VEC(size_t) indices;
};

/* One partition. A last one called "copy" holds the steps that belong to none. */
struct section {
    rvg_partition_info info;
    rvg_ids live_ops; /* after rewriting */
    struct step_list steps;
    struct step_list one_row_steps;   /* of the plan for one row, if there is one */
    const char *why_no_steps;         /* if a supported partition could not be compiled */
    VEC(const rvg_edge_info *) edges; /* that leave it */
};

struct state_names {
    const char *output, *input;
};

struct report {
    struct arena arena;
    FILE *out;
    const char *target;
    const char *why_generic, *why_no_ime; /* may be null */
    const rvg_graph *graph;               /* null for a program that comes without one */
    const rvg_dims *dims;
    VEC(struct state_names) states;
    VEC(const char *) row_dims; /* the plan for one row runs when all of them are 1 */
    VEC(struct section) sections;
    VEC(const rvg_idle_rule *) idle_rules;
    const rvg_program_info *whole; /* null unless the sections share one program */
    const char *why_not_whole;
    VEC(rvg_program *) owned;
};

static inline const rvg_step_info *listed_step(const struct step_list *list, size_t position)
{
    return &rvg_program_query(list->program)->steps[list->indices.items[position]];
}

static inline const rvg_dims *dims_of(const struct step_list *list)
{
    return rvg_program_query(list->program)->dims;
}

static inline size_t section_index(const struct report *report, const struct section *section)
{
    return section - report->sections.items;
}

/* A refusal to compile is something to report. Only a lack of resources stops a report. */
static inline bool is_refusal(rvg_status status)
{
    return status == RVG_INVALID || status == RVG_UNSUPPORTED;
}

/* Flushes, and fails if anything could not be written. */
rvg_status finish_writing(FILE *out);

/* Why the ops that a rule brought together take several steps, but no loop; else null. */
const char *why_only_grouped(const struct section *section);

rvg_status write_text(const struct report *report);
rvg_status write_asm(const struct report *report);
rvg_status write_json(const struct report *report);
rvg_status write_dot(const struct report *report);

/* What stands around each line of the steps, in the formats that are made of lines. */
struct line_style {
    const char *indent, *end;
    const char *step, *loop; /* the first word of such a line */
    void (*write_name)(FILE *out, const char *text);
};

/* A line for each named dimension, and one that tells when each plan runs. */
void write_dims(const struct report *report, const struct line_style *style);

/* A line such as "convolution (winograd, rvv) + add + relu" for each step, also within loops, and
 * the reasons for steps that share no loop. */
void write_steps(FILE *out, const struct section *section, const struct line_style *style);

/* Writes the user's text so that it stays text: on one line, or between the quotes of a JSON
 * string. */
void write_escaped(FILE *out, rvg_format format, const char *text);

/* Likewise within a comment of YAML. */
void write_yaml_comment(FILE *out, const char *text);

/* Likewise between the quotes of a DOT string. A long text loses its middle. */
enum dot_string { DOT_LABEL, DOT_TOOLTIP };
void write_dot_string(FILE *out, enum dot_string kind, const char *text);

#endif
