/* A reference graph's ports, and checking a program against it. */
#include "support/reference_graph.h"

#include <math.h>
#include <stdlib.h>

#include "base/tensor_desc.h"
#include "support/guarded.h"

enum { MAX_PORTS_CHECKED = 64 };
static const double TOLERANCE = 5e-5;

struct reference_graph *reference_begin(uint64_t seed)
{
    struct reference_graph *g = calloc(1, sizeof *g);

    g->random.state = seed;
    ASSERT_OK(rvg_graph_create(NULL, &g->graph));
    return g;
}

void reference_end(struct reference_graph *g)
{
    rvg_graph_destroy(g->graph);
    arena_free(&g->arena);
    free(g);
}

struct index index_of(const struct node *x, int64_t flat)
{
    struct index index = {0};

    for (int axis = x->desc.rank - 1; axis >= 0; flat /= x->desc.dims[axis--])
        index.at[axis] = flat % x->desc.dims[axis];
    return index;
}

double node_at(const struct node *x, struct index index, int rank)
{
    int64_t flat = 0;

    for (int axis = 0; axis < x->desc.rank; axis++)
        flat = flat * x->desc.dims[axis] +
               (x->desc.dims[axis] == 1 ? 0 : index.at[axis + rank - x->desc.rank]);
    return x->values[flat];
}

static struct node new_node(struct reference_graph *g, rvg_id id, rvg_tensor_desc desc)
{
    struct node x = {id, desc, rvg_desc_elements(&desc)};

    ASSERT_OK(NEW(&g->arena, x.values, x.count));
    return x;
}

static struct node random_node(struct reference_graph *g, rvg_tensor_desc desc)
{
    struct node x = new_node(g, RVG_NO_ID, desc);

    for (int64_t i = 0; i < x.count; i++)
        x.values[i] = random_float(&g->random, -1, 1);
    return x;
}

struct node node_op(struct reference_graph *g, const rvg_op_desc *op)
{
    rvg_id id;

    ASSERT_OK(rvg_graph_add_op(g->graph, op, &id));
    return new_node(g, id, *rvg_graph_tensor_desc(g->graph, id));
}

struct node node_input(struct reference_graph *g, rvg_tensor_desc desc)
{
    struct node x = random_node(g, desc);

    ASSERT_OK(rvg_graph_add_input(g->graph, NULL, &desc, &x.id));
    ASSERT_OK(PUSH(&g->arena, g->inputs, x));
    return x;
}

static int64_t offset_of(const struct node *x, const rvg_tensor_desc *layout, int64_t flat)
{
    struct index index = index_of(x, flat);
    int64_t strides[RVG_MAX_RANK], offset = 0;

    desc_strides(layout, strides);
    for (int axis = 0; axis < layout->rank; axis++)
        offset += index.at[axis] * strides[axis];
    return offset;
}

static void write_values(const struct node *x, const rvg_tensor_desc *layout, float *memory)
{
    for (int64_t i = 0; i < x->count; i++)
        memory[offset_of(x, layout, i)] = (float)x->values[i];
}

static struct node add_constant(struct reference_graph *g, struct node x)
{
    rvg_data *data;

    ASSERT_OK(rvg_data_create(NULL, NULL, rvg_desc_bytes(&x.desc), &data));
    write_values(&x, &x.desc, rvg_data_bytes(data));
    ASSERT_OK(rvg_graph_add_constant(g->graph, NULL, &x.desc, data, &x.id));
    rvg_data_release(data);
    return x;
}

struct node node_constant(struct reference_graph *g, rvg_tensor_desc desc)
{
    return add_constant(g, random_node(g, desc));
}

struct node node_filled(struct reference_graph *g, rvg_tensor_desc desc, float value)
{
    struct node x = new_node(g, RVG_NO_ID, desc);

    for (int64_t i = 0; i < x.count; i++)
        x.values[i] = value;
    return add_constant(g, x);
}

void node_output(struct reference_graph *g, struct node x)
{
    ASSERT_OK(rvg_graph_add_output(g->graph, "y", x.id));
    ASSERT_OK(PUSH(&g->arena, g->outputs, x));
}

static void compare(const struct node *want, const rvg_tensor_desc *layout, const float *got,
                    double tolerance)
{
    double largest = 1;

    ck_assert(desc_same_shape(&want->desc, layout));
    for (int64_t i = 0; i < want->count; i++)
        largest = isfinite(want->values[i]) ? fmax(largest, fabs(want->values[i])) : largest;
    for (int64_t i = 0; i < want->count; i++) {
        double a = got[offset_of(want, layout, i)], b = want->values[i];

        ASSERT(a == b || (isnan(a) && isnan(b)) || fabs(a - b) <= tolerance * largest,
               "element %ld of tensor %u is %g, not %g", i, want->id, a, b);
    }
}

static void hash_values(uint64_t *hash, const struct node *x, const rvg_tensor_desc *layout,
                        const uint32_t *bits)
{
    for (int64_t i = 0; i < x->count; i++)
        *hash = (*hash ^ bits[offset_of(x, layout, i)]) * 0x100000001b3;
}

static void execute_and_compare(struct reference_graph *g, const rvg_program *program,
                                bool in_place)
{
    const rvg_program_info *info = rvg_program_query(program);
    void *inputs[MAX_PORTS_CHECKED], *outputs[MAX_PORTS_CHECKED], *used[MAX_PORTS_CHECKED];
    void *scratchpad = guarded_allocate(info->scratchpad_bytes, GUARD_AFTER);

    for (size_t i = 0; i < info->input_count; i++) {
        inputs[i] = guarded_allocate(rvg_desc_bytes(&info->inputs[i].desc), GUARD_AFTER);
        write_values(&g->inputs.items[i], &info->inputs[i].desc, inputs[i]);
    }
    for (size_t i = 0; i < info->output_count; i++)
        used[i] = outputs[i] =
            guarded_allocate(rvg_desc_bytes(&info->outputs[i].desc), GUARD_AFTER);
    for (size_t i = 0; in_place && i < info->in_place_count; i++)
        used[info->in_place[i].output] = inputs[info->in_place[i].input];
    memset(scratchpad, 0xff, info->scratchpad_bytes); /* NaN, in case a stale tile is read */
    ASSERT_OK(rvg_program_execute(program, (const void *const *)inputs, used, scratchpad));
    g->bits = 0;
    for (size_t i = 0; i < info->output_count; i++) {
        compare(&g->outputs.items[i], &info->outputs[i].desc, used[i],
                fmax(g->tolerance, TOLERANCE));
        hash_values(&g->bits, &g->outputs.items[i], &info->outputs[i].desc, used[i]);
        guarded_free(outputs[i], rvg_desc_bytes(&info->outputs[i].desc));
    }
    for (size_t i = 0; i < info->input_count; i++) {
        if (!in_place)
            compare(&g->inputs.items[i], &info->inputs[i].desc, inputs[i], TOLERANCE);
        guarded_free(inputs[i], rvg_desc_bytes(&info->inputs[i].desc));
    }
    guarded_free(scratchpad, info->scratchpad_bytes);
}

void reference_check(struct reference_graph *g, const rvg_program *program)
{
    const rvg_program_info *info = rvg_program_query(program);

    ck_assert(info->input_count == g->inputs.count && info->output_count == g->outputs.count);
    ck_assert(info->input_count <= MAX_PORTS_CHECKED && info->output_count <= MAX_PORTS_CHECKED);
    execute_and_compare(g, program, false);
    if (info->in_place_count)
        execute_and_compare(g, program, true);
}

rvg_program *reference_compile(struct reference_graph *g, rvg_context *context)
{
    rvg_program *program;

    ASSERT_OK(rvg_graph_compile(context, g->graph, NULL, NULL, &program));
    reference_check(g, program);
    return program;
}

static void write_steps(FILE *out, const rvg_step_info *steps, size_t count)
{
    const char *separator = "";

    for (const rvg_step_info *step = steps; step < steps + count; step++) {
        if (strcmp(step->kernel, "none") == 0)
            continue;
        fprintf(out, "%s%s", separator, step->loop ? "[" : step->primitive);
        for (size_t i = 0; i < step->post_op_count; i++)
            fprintf(out, "+%s", step->post_ops[i]);
        if (step->loop) {
            write_steps(out, step->loop->steps, step->loop->step_count);
            fputc(']', out);
        }
        separator = " ";
    }
}

struct step_summary summarise_steps(const rvg_program *program)
{
    const rvg_program_info *info = rvg_program_query(program);
    struct step_summary summary = {""};
    FILE *out = fmemopen(summary.text, sizeof summary.text - 1, "w");

    write_steps(out, info->steps, info->step_count);
    fclose(out);
    return summary;
}
