#include "onnxruntime/group.h"

#include <stdlib.h>
#include <string.h>

#include "onnxruntime/ep_context.h"

static OrtStatus *create_state(OrtNodeComputeInfo *group, OrtNodeComputeContext *context,
                               void **state)
{
    (void)context;
    *state = group;
    return NULL;
}

static OrtStatus *compute(OrtNodeComputeInfo *group, void *state, OrtKernelContext *kernel)
{
    (void)state;
    return to_ort(group_compute((struct group *)group, kernel));
}

static void release_state(OrtNodeComputeInfo *group, void *state)
{
    (void)group, (void)state;
}

static rvg_status bind(struct arena *arena, struct values ports, struct values fused,
                       struct binding **bindings, size_t *count)
{
    RVG_TRY(NEW(arena, *bindings, ports.count));
    for (size_t i = 0; i < ports.count; i++) {
        const char *name = arena_printf(arena, "%s", name_of(ports.items[i]));

        RVG_TRY(ALLOCATED(name));
        (*bindings)[(*count)++] = (struct binding){name, place_among(fused, name)};
    }
    return RVG_OK;
}

static rvg_status bind_ports(struct group *group, struct values inputs, struct values outputs,
                             const OrtNode *fused)
{
    struct values fused_inputs, fused_outputs;

    ORT_LIST(&group->arena, fused_inputs, Node, Inputs, fused);
    ORT_LIST(&group->arena, fused_outputs, Node, Outputs, fused);
    RVG_TRY(bind(&group->arena, inputs, fused_inputs, &group->inputs, &group->input_count));
    RVG_TRY(bind(&group->arena, outputs, fused_outputs, &group->outputs, &group->output_count));
    return note_constants(group, fused_inputs);
}

/* With fixed shapes, the first run need not wait for the compiler. */
static rvg_status open_submodel(struct group *group)
{
    struct source *stated = &group->stated;
    struct occasion occasion;
    struct variant *variant;

    RVG_TRY(submodel_open(&stated->submodel, group->name, &stated->model));
    if (rvg_model_input_count(stated->model) != group->input_count)
        return RVG_FAIL(RVG_INVALID, "%s: its inputs are not those of its node", group->name);
    RVG_TRY(NEW(&group->arena, group->bounds, rvg_model_dim_count(stated->model)));
    if (!has_fixed_shapes(stated->model))
        return RVG_OK;
    RVG_TRY(occasion_create(&group->arena, group, stated->model, &occasion));
    RVG_TRY(variant_take(group, stated, &occasion, THESE_STATES, &variant));
    variant_release(variant);
    return RVG_OK;
}

static rvg_status fill_from_context(struct group *group, const OrtGraph *graph, const OrtNode *node,
                                    const OrtNode *fused)
{
    struct values inputs, outputs;

    ORT_LIST(&group->arena, inputs, Node, Inputs, node);
    ORT_LIST(&group->arena, outputs, Node, Outputs, node);
    RVG_TRY(bind_ports(group, inputs, outputs, fused));
    RVG_TRY(read_context_node(group, graph, node));
    return group->loaded ? RVG_OK : open_submodel(group);
}

/* The fused node's own inputs do not tell which of them are constants; the graph does. */
static rvg_status list_variables(struct arena *arena, const OrtNode *fused,
                                 struct selection *selection)
{
    struct values all, initializers, *variables = &selection->inputs;

    ORT_LIST(arena, all, Node, Inputs, fused);
    ORT_LIST(arena, initializers, Graph, Initializers, selection->graph);
    *variables = (struct values){all.items};
    for (size_t i = 0; i < all.count; i++) {
        size_t place = place_among(initializers, name_of(all.items[i]));

        if (place == UNBOUND || !is_constant(initializers.items[place]))
            variables->items[variables->count++] = all.items[i];
    }
    return RVG_OK;
}

static rvg_status fill(struct group *group, const OrtGraph *graph, const OrtNode *fused,
                       OrtNode **context_node)
{
    struct selection selection = {graph, .keeping = COPY_MAPPED_WEIGHTS};
    const char *name;

    ORT_TRY(Node_GetName, fused, &name);
    RVG_TRY(ALLOCATED(group->name = arena_printf(&group->arena, "%s", name)));
    ORT_LIST(&group->arena, selection.nodes, Graph, Nodes, graph);
    if (is_our_context_node(selection.nodes.items[0]))
        return fill_from_context(group, graph, selection.nodes.items[0], fused);
    RVG_TRY(list_variables(&group->arena, fused, &selection));
    ORT_LIST(&group->arena, selection.outputs, Node, Outputs, fused);
    RVG_TRY(submodel_write(&selection, &group->stated.submodel));
    RVG_TRY(bind_ports(group, selection.inputs, selection.outputs, fused));
    RVG_TRY(open_submodel(group));
    say(group->provider->logger, ORT_LOGGING_LEVEL_INFO, "takes %zu nodes as %s",
        selection.nodes.count, name);
    return group->provider->saves ? write_context_node(group, selection, context_node) : RVG_OK;
}

rvg_status group_create(const struct provider *provider, const OrtGraph *graph,
                        const OrtNode *fused, struct group **group, OrtNode **context_node)
{
    struct arena arena = {0};

    RVG_TRY(NEW(&arena, *group, 1));
    **group =
        (struct group){{PLUGIN_API_VERSION, create_state, compute, release_state}, arena, provider};
    return fill(*group, graph, fused, context_node);
}

void group_destroy(struct group *group)
{
    if (!group)
        return;
    for (size_t i = 0; i < MAX_VARIANTS && group->variants[i]; i++)
        variant_release(group->variants[i]);
    if (group->fallback)
        ort->ReleaseSession(group->fallback);
    rvg_program_destroy(group->loaded);
    if (group->settled && group->settled != &group->stated) {
        source_release(group->settled);
        free(group->settled);
    }
    source_release(&group->stated);
    arena_free(&group->arena);
}
