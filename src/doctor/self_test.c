#include "doctor/self_test.h"

#include <graph/program.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "backend_dnnl/runtime/executable.h"
#include "base/dtype.h"
#include "doctor/append.h"

/* A float operand is a byte divided by this, which f16 and bf16 hold exactly. */
enum { FLOAT_DIVISOR = 64 };

struct test_state {
    const struct self_test *test;
    struct arena arena;
    uint64_t seed;
    struct test_operand operands[MAX_TEST_OPERANDS];
    const void *inputs[MAX_TEST_OPERANDS];
    rvg_context *context;
    rvg_graph *graph;
    rvg_program *program;
};

/* Makes an element from a random byte, and gives its value. The memory begins as zeros. */
static double store_element(rvg_dtype dtype, void *memory, int64_t position, uint8_t byte)
{
    union {
        float real;
        uint32_t bits;
    } value = {(float)(int8_t)byte / FLOAT_DIVISOR};
    uint8_t *bytes = memory;

    switch (dtype) {
    case RVG_F32: ((float *)memory)[position] = value.real; return value.real;
    case RVG_F16: ((uint16_t *)memory)[position] = f16_bits(value.real); return value.real;
    case RVG_BF16: ((uint16_t *)memory)[position] = value.bits >> 16; return value.real;
    case RVG_S4: bytes[position / 2] |= byte >> 4 << position % 2 * 4; return (int8_t)byte >> 4;
    case RVG_S8: bytes[position] = byte; return (int8_t)byte;
    case RVG_BOOLEAN: return bytes[position] = byte >> 7;
    default: return bytes[position] = byte;
    }
}

static double load_element(rvg_dtype dtype, const char *memory, int64_t position)
{
    float value = NAN;

    if (dtype_is_index(dtype))
        return (double)dtype_read_index(dtype, memory, position);
    dtype_read_float(dtype, memory + position * dtype_bytes(dtype), &value);
    return value;
}

static rvg_status add_operand(struct test_state *s, int index)
{
    const rvg_tensor_desc *desc = &s->test->operands[index];
    struct test_operand *operand = &s->operands[index];
    rvg_data *data;
    rvg_id tensor;

    *operand = (struct test_operand){desc->dims, desc->rank};
    RVG_TRY(NEW(&s->arena, operand->values, rvg_desc_elements(desc)));
    RVG_TRY(arena_data(&s->arena, NULL, rvg_desc_bytes(desc), &data));
    void *memory = memset(rvg_data_bytes(data), 0, rvg_data_size(data));

    for (int64_t i = 0, count = rvg_desc_elements(desc); i < count; i++) {
        s->seed = s->seed * 6364136223846793005U + 1442695040888963407U;
        operand->values[i] = store_element(desc->dtype, memory, i, s->seed >> 56);
    }
    s->inputs[index] = memory;
    return index < s->test->computation->inputs
               ? rvg_graph_add_input(s->graph, NULL, desc, &tensor)
               : rvg_graph_add_constant(s->graph, NULL, desc, data, &tensor);
}

static rvg_status compile(struct test_state *s, const struct target *machine, int threads)
{
    const struct target_text name =
        target_format(&(struct target){machine->vlen, s->test->extension, machine->core});

    RVG_TRY(rvg_context_create(&(rvg_context_options){name.text, .threads = threads}, &s->context));
    s->context->host = *machine;
    s->context->workers.wake_cycles = 0;
    RVG_TRY(rvg_graph_create(NULL, &s->graph));
    for (int i = 0; i < MAX_TEST_OPERANDS && s->test->operands[i].dtype; i++)
        RVG_TRY(add_operand(s, i));
    RVG_TRY(s->test->computation->add_ops(s->graph));
    return rvg_graph_compile(s->context, s->graph, NULL, NULL, &s->program);
}

static void name_kernels(const rvg_program *program, struct task_result *result)
{
    FOR_EACH (const struct step, step, program->executable->steps) {
        if (!step->primitive)
            continue;
        FOR_EACH (const struct generated_kernel, kernel, step->primitive->plan.kernels.generated)
            APPEND(result->kernels, "%s%s", *result->kernels ? " " : "", kernel->name);
    }
}

static rvg_status compare(struct test_state *s, const rvg_tensor_desc *desc, const void *output)
{
    int64_t count = rvg_desc_elements(desc);
    double *answers, largest = 0;

    RVG_TRY(NEW(&s->arena, answers, count));
    for (int64_t i = 0; i < count; i++) {
        answers[i] = s->test->computation->answer(s->operands, i);
        largest = fmax(largest, fabs(answers[i]));
    }
    for (int64_t i = 0; i < count; i++) {
        double value = load_element(desc->dtype, output, i);
        bool is_near = fabs(value - answers[i]) <= s->test->tolerance * largest;

        if (!is_near && !isnan(answers[i]))
            return RVG_FAIL(RVG_SYSTEM_ERROR,
                            "element %" PRId64 " of %s is %.9g, and should be %.9g", i,
                            rvg_desc_format(desc).text, value, answers[i]);
    }
    return RVG_OK;
}

static rvg_status execute(struct test_state *s, struct task_result *result)
{
    const rvg_tensor_desc *desc = &rvg_program_query(s->program)->outputs->desc;
    void *output = arena_allocate(&s->arena, rvg_desc_bytes(desc), 1);

    RVG_TRY(ALLOCATED(output));
    name_kernels(s->program, result);
    RVG_TRY(rvg_program_execute(s->program, s->inputs, &output, NULL));
    return compare(s, desc, output);
}

rvg_status self_test_run(const struct self_test *test, const struct target *machine, int threads,
                         struct task_result *result)
{
    struct test_state s = {test};
    rvg_status status = compile(&s, machine, threads);

    if (status == RVG_OK)
        status = execute(&s, result);
    rvg_program_destroy(s.program);
    rvg_graph_destroy(s.graph);
    rvg_context_release(s.context);
    arena_free(&s.arena);
    return status;
}
