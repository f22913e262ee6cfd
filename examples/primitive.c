/* Computes y += ReLU(x * weights + bias) twice, as an eager framework would: it builds no graph and
 * keeps no program. */
#include <graph/rvgraph.h>
#include <stdlib.h>

enum { ROWS = 2, INPUTS = 3, OUTPUTS = 2 };

static rvg_status add_layer(rvg_context *context, const float *x, const float *weights,
                            const float *bias, float *y)
{
    rvg_primitive_desc layer = {
        "MatMul",
        RVG_OPERANDS({RVG_DESC(RVG_F32, ROWS, INPUTS)}, {RVG_DESC(RVG_F32, INPUTS, OUTPUTS)}),
        RVG_RESULTS({RVG_DESC(RVG_F32, ROWS, OUTPUTS)}),
        RVG_POST_OPS({"Add", RVG_OPERANDS({RVG_DESC(RVG_F32, OUTPUTS)})}, {"ReLU"}, {"Sum"})};
    const void *inputs[] = {x, weights, bias, y}; /* the Sum reads y */
    rvg_program *program;

    RVG_TRY(rvg_primitive_compile(context, &layer, &program));
    rvg_status status = rvg_program_execute(program, inputs, (void *[]){y}, NULL);

    rvg_program_destroy(program);
    return status;
}

static rvg_status run(rvg_context *context)
{
    const float x[ROWS][INPUTS] = {{1, 2, 3}, {4, 5, 6}};
    const float weights[INPUTS][OUTPUTS] = {{1, -1}, {2, 0}, {0, 3}}, bias[OUTPUTS] = {0.5F, -9};
    float y[ROWS][OUTPUTS] = {0};

    for (int call = 0; call < 2; call++) {
        RVG_TRY(add_layer(context, *x, *weights, bias, *y));
        printf("y = [[%g, %g], [%g, %g]]\n", y[0][0], y[0][1], y[1][0], y[1][1]);
    }
    rvg_cache_stats programs = rvg_context_cache_stats(context, RVG_CACHE_PROGRAMS);

    printf("%d miss, %d hit\n", (int)programs.misses, (int)programs.hits);
    return RVG_OK;
}

int main(void)
{
    rvg_context *context;
    rvg_status status = rvg_context_create(NULL, &context);

    if (status == RVG_OK)
        status = run(context);
    if (status != RVG_OK)
        fprintf(stderr, "%s: %s\n", rvg_status_name(status), rvg_last_error());
    rvg_context_release(context);
    return status == RVG_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
