/* Compiling a primitive: its graph goes the way of any other, as one partition. */
#include "backend_dnnl/compile.h"
#include "graph/primitive/primitive.h"

/* The caller has asked for these ops together, so no rule need nominate them. */
static rvg_status join_partitions(struct compilation *c)
{
    struct lowering_request *request = &c->request;
    VEC(rvg_id) ops = {0};
    rvg_ids *whole;

    if (request->partition_count < 2)
        return RVG_OK;
    for (size_t i = 0; i < request->partition_count; i++)
        FOR_EACH (const rvg_id, op, request->partitions[i])
            RVG_TRY(PUSH(&c->arena, ops, *op));
    RVG_TRY(NEW(&c->arena, whole, 1));
    *whole = (rvg_ids){ops.items, ops.count};
    request->partitions = whole;
    request->partition_count = 1;
    return RVG_OK;
}

static rvg_status lower_graph(rvg_context *context, const rvg_primitive_desc *primitive,
                              const struct primitive_graph *built, struct executable **executable)
{
    struct compilation c = {context, arena_make(&context->allocator)};
    const struct arithmetic arithmetic = {primitive->fpmath,
                                          primitive->fpmath_spares_integer_weights,
                                          primitive->accumulation, context->arithmetic.no_winograd};
    struct executable *lowered;
    rvg_status status = request_graph(&c, built->graph, NULL, built->outputs);

    c.request.arithmetic = &arithmetic;
    if (status == RVG_OK)
        status = join_partitions(&c);
    if (status == RVG_OK)
        status = lower_through_store(&c.request, &lowered);
    if (status == RVG_OK)
        *executable = lowered;
    compilation_free(&c);
    return status;
}

static bool sums_in_place(const struct executable *executable, rvg_id summand)
{
    FOR_EACH (const rvg_in_place_pair, pair, executable->in_place)
        if (executable->inputs.items[pair->input].tensor == summand && pair->output == 0)
            return true;
    return false;
}

/* Where a Sum's step cannot store over what it reads, the output becomes a state. That is always
 * right, but takes a copy. */
static rvg_status lower_primitive(struct compilation *c, const rvg_primitive_desc *primitive,
                                  struct primitive_graph *built)
{
    RVG_TRY(primitive_graph_build(&c->context->allocator, primitive, built));
    RVG_TRY(lower_graph(c->context, primitive, built, &c->executable));
    if (built->summand == RVG_NO_ID || sums_in_place(c->executable, built->summand))
        return RVG_OK;
    shared_release(c->executable);
    c->executable = NULL;
    RVG_TRY(rvg_graph_add_state(built->graph, 0, built->summand));
    return lower_graph(c->context, primitive, built, &c->executable);
}

static rvg_status find_or_lower(struct compilation *c, const rvg_primitive_desc *primitive)
{
    struct primitive_graph built = {0};

    RVG_TRY(primitive_key_append(&c->key, primitive));
    if (find_executable(c))
        return RVG_OK;
    rvg_status status = lower_primitive(c, primitive, &built);

    rvg_graph_destroy(built.graph);
    return status == RVG_OK ? keep_executable(c) : status;
}

rvg_status rvg_primitive_compile(rvg_context *context, const rvg_primitive_desc *primitive,
                                 rvg_program **program)
{
    unsigned char usual_key[4096]; /* a longer one moves to the arena */
    struct compilation c;

    RVG_TRY(compilation_begin(&c, context, primitive, program));
    c.key.out.items = usual_key;
    c.key.out.capacity = sizeof usual_key;
    return compilation_end(&c, find_or_lower(&c, primitive), program);
}
