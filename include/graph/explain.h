/* Reports of what the compiler made of a graph. */
#ifndef GRAPH_EXPLAIN_H
#define GRAPH_EXPLAIN_H

#include <stdio.h>

#include "archive.h"
#include "program.h"

typedef enum rvg_format {
    RVG_FORMAT_TEXT,
    RVG_FORMAT_JSON,
    RVG_FORMAT_DOT,
    RVG_FORMAT_ASM
} rvg_format;

/* Writes the partitions, the edges between them and, where shapes are known, their steps. */
RVG_API rvg_status rvg_explain(const rvg_partitions *partitions, rvg_format format, FILE *out);

/* Writes the steps of a program that has no graph, such as a loaded one. It cannot be drawn. */
RVG_API rvg_status rvg_explain_program(const rvg_program *program, rvg_format format, FILE *out);

/* The partitions and steps of an entry, as this context would load it. Its ops are the rewritten
 * ones, with new ids. */
RVG_API rvg_status rvg_explain_archive(const rvg_archive *archive, rvg_context *context,
                                       size_t entry, rvg_format format, FILE *out);

/* Writes a pattern file of `fuse` rules that, beside the context's, would make loops and lower the
 * bytes that the graph's steps move. Each was tried by compiling, so the shapes must be known. The
 * context's rules do not change. */
RVG_API rvg_status rvg_suggest_patterns(rvg_context *context, const rvg_graph *graph, FILE *out);

/* Writes a graph as oneDNN Graph dumps one, which rvg_model_open reads. That form has no place for
 * the names of tensors or the values of constants: tensors go by their ids, and constants are
 * inputs. */
RVG_API rvg_status rvg_graph_write_json(const rvg_graph *graph, FILE *out);

/* What no step can beat on this machine. Both speeds are 0 unless they are known for its core. */
typedef struct rvg_limits {
    double bytes_per_us; /* of memory, which the cores share */
    double flops_per_us; /* of one core's multiply-adds in f32 */
} rvg_limits;

RVG_API rvg_limits rvg_machine_limits(void);

#endif
