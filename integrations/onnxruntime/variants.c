/* A group's programs, one for each set of shapes that it has lately been given. */
#include <string.h>

#include "common/lock.h"
#include "onnxruntime/group.h"

bool has_fixed_shapes(const rvg_model *model)
{
    bool fixed = true;

    for (size_t i = 0; i < rvg_model_input_count(model); i++)
        fixed &= rvg_desc_elements(rvg_model_input_desc(model, i)) != RVG_UNKNOWN &&
                 !rvg_model_input_decides_shapes(model, i);
    return fixed;
}

bool same_type_and_shape(const rvg_tensor_desc *a, const rvg_tensor_desc *b)
{
    return a->dtype == b->dtype && a->rank == b->rank &&
           memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

static bool serves(const struct variant *variant, const rvg_tensor *inputs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const rvg_tensor *kept = &variant->inputs[i];

        if (!same_type_and_shape(&kept->desc, &inputs[i].desc) ||
            (kept->data && memcmp(kept->data, inputs[i].data, rvg_desc_bytes(&kept->desc)) != 0))
            return false;
    }
    return true;
}

static rvg_status compile(const struct group *group, const rvg_model *model,
                          const rvg_tensor *inputs, struct variant *variant)
{
    rvg_graph *graph;

    RVG_TRY(NEW(&variant->arena, variant->inputs, group->input_count));
    for (size_t i = 0; i < group->input_count; i++) {
        rvg_tensor *kept = &variant->inputs[i];

        kept->desc = inputs ? inputs[i].desc : *rvg_model_input_desc(model, i);
        if (inputs && rvg_model_input_decides_shapes(model, i))
            RVG_TRY(ALLOCATED(kept->data = arena_copy(&variant->arena, inputs[i].data,
                                                      rvg_desc_bytes(&kept->desc), 1)));
    }
    rvg_status status = rvg_model_graph_for_values(model, variant->inputs, &graph);

    if (status == RVG_OK)
        status = rvg_graph_compile(group->provider->context, graph, NULL, NULL, &variant->program);
    rvg_graph_destroy(graph);
    if (status != RVG_INVALID && status != RVG_UNSUPPORTED)
        return status;
    say(group->provider->logger, ORT_LOGGING_LEVEL_WARNING,
        "ONNX Runtime's own kernels run %s for these shapes: %s", group->name, rvg_last_error());
    return RVG_OK;
}

void variant_release(struct variant *variant)
{
    if (variant && --variant->references == 0) {
        rvg_program_destroy(variant->program);
        arena_free(&variant->arena);
    }
}

static rvg_status create(const struct group *group, const struct source *source,
                         const rvg_tensor *inputs, struct variant **variant)
{
    struct arena arena = {0};

    RVG_TRY(NEW(&arena, *variant, 1));
    **variant = (struct variant){arena, 1, source->is_overridden};
    rvg_status status = compile(group, source->model, inputs, *variant);

    if (status != RVG_OK)
        variant_release(*variant);
    return status;
}

/* Writes over the variant at `place`, and takes a reference to the new first one. */
static void put_first(struct group *group, struct variant *variant, size_t place)
{
    memmove(group->variants + 1, group->variants, place * sizeof *group->variants);
    group->variants[0] = variant;
    variant->references++;
}

static struct variant *find(struct group *group, const struct source *source,
                            const rvg_tensor *inputs)
{
    for (size_t place = 0; place < MAX_VARIANTS && group->variants[place]; place++) {
        struct variant *variant = group->variants[place];

        if (variant->is_overridden == source->is_overridden &&
            (!inputs || serves(variant, inputs, group->input_count))) {
            put_first(group, variant, place);
            return variant;
        }
    }
    return NULL;
}

/* Gives the variant that made room: one with the model's constants if the session has others, or
 * else the least recently used. */
static struct variant *insert(struct group *group, struct variant *variant)
{
    struct variant *first = group->variants[0];
    size_t place = first && first->is_overridden != variant->is_overridden ? 0 : MAX_VARIANTS - 1;
    struct variant *dropped = group->variants[place];

    put_first(group, variant, place);
    return dropped;
}

/* No thread waits for another's compilation. Of two that compile the same shapes, the first wins.
 */
rvg_status variant_take(struct group *group, const struct source *source, const rvg_tensor *inputs,
                        struct variant **variant)
{
    struct variant *made, *dropped;

    lock_shared();
    *variant = find(group, source, inputs);
    unlock_shared();
    if (*variant)
        return RVG_OK;
    RVG_TRY(create(group, source, inputs, &made));
    lock_shared();
    *variant = find(group, source, inputs);
    dropped = *variant ? made : insert(group, *variant = made);
    unlock_shared();
    variant_release(dropped);
    return RVG_OK;
}
