#include "backend_dnnl/hooks.h"

#include "backend_dnnl/lower/lower.h"
#include "backend_dnnl/support/check.h"

static rvg_status supports(void *context, const struct op *op)
{
    return check_lowerable(&((rvg_context *)context)->target, op);
}

/* With portable kernels, so that the result does not depend on the machine that compiles. */
static rvg_status evaluate(void *context, const rvg_graph *graph, const void *const *inputs,
                           void *const *outputs)
{
    struct executable *executable;
    rvg_program *program = NULL;

    RVG_TRY(lower(
        &(struct lowering_request){
            .context = context, .graph = graph, .is_temporary = true, .is_quiet = true},
        &executable));
    rvg_status status = program_create(context, executable, &program);

    if (status == RVG_OK)
        status = rvg_program_execute(program, inputs, outputs, NULL);
    rvg_program_destroy(program);
    shared_release(executable);
    return status;
}

struct backend_hooks backend_hooks_of(rvg_context *context)
{
    return (struct backend_hooks){supports, evaluate, context};
}
