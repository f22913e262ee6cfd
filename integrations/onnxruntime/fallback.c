/* Nodes are claimed before their shapes are known, and cannot be given back. So a group that
 * rvgraph refuses for some shapes runs in a session of its own, and no model fails that would have
 * run. */
#include "onnxruntime/group.h"

static rvg_status lend_weights(const struct submodel *submodel, struct arena *arena,
                               OrtSessionOptions *options)
{
    size_t count = 0, *sizes;
    const char **locations;
    char **buffers;

    RVG_TRY(NEW(arena, locations, submodel->constants.count));
    RVG_TRY(NEW(arena, buffers, submodel->constants.count));
    RVG_TRY(NEW(arena, sizes, submodel->constants.count));
    for (size_t i = 0; i < submodel->constants.count; i++) {
        const rvg_data *data = submodel->constants.items[i].data;

        if (!data)
            continue;
        RVG_TRY(ALLOCATED(locations[count] = arena_printf(arena, "%zu", i)));
        buffers[count] = rvg_data_bytes(data);
        sizes[count++] = rvg_data_size(data);
    }
    return count ? ORT(AddExternalInitializersFromFilesInMemory, options, locations, buffers, sizes,
                       count)
                 : RVG_OK;
}

/* The environment is the process's only one, which the outer session keeps alive. */
static rvg_status open_session(const struct group *group, struct arena *arena, OrtSession **session)
{
    const struct submodel *submodel = &group->settled->submodel;
    OrtSessionOptions *options;
    OrtEnv *environment = NULL;

    ORT_TRY(CreateSessionOptions, &options);
    rvg_status status = lend_weights(submodel, arena, options);

    if (status == RVG_OK)
        status = ORT(SetIntraOpNumThreads, options, rvg_context_threads(group->provider->context));
    if (status == RVG_OK)
        status = ORT(CreateEnv, ORT_LOGGING_LEVEL_WARNING, PROVIDER_NAME, &environment);
    if (status == RVG_OK)
        status = ORT(CreateSessionFromArray, environment, submodel->bytes, submodel->size, options,
                     session);
    if (environment)
        ort->ReleaseEnv(environment);
    ort->ReleaseSessionOptions(options);
    return status;
}

static rvg_status deliver(const struct group *group, OrtKernelContext *kernel, size_t output,
                          const OrtValue *result)
{
    struct tensor_type type;
    const void *data;

    RVG_TRY(read_tensor(result, &type, &data));
    return copy_to_output(group, kernel, output, &type.desc, data);
}

static rvg_status run_session(const struct group *group, OrtKernelContext *kernel,
                              struct arena *arena)
{
    const char **input_names, **output_names;
    const OrtValue **inputs;
    OrtValue **results;

    RVG_TRY(NEW(arena, input_names, group->input_count));
    RVG_TRY(NEW(arena, inputs, group->input_count));
    RVG_TRY(NEW(arena, output_names, group->output_count));
    RVG_TRY(NEW(arena, results, group->output_count));
    for (size_t i = 0; i < group->input_count; i++) {
        input_names[i] = rvg_model_input_name(group->settled->model, i);
        ORT_TRY(KernelContext_GetInput, kernel, group->inputs[i].place, &inputs[i]);
    }
    for (size_t i = 0; i < group->output_count; i++)
        output_names[i] = group->outputs[i].name;
    rvg_status status = ORT(Run, group->fallback, NULL, input_names, inputs, group->input_count,
                            output_names, group->output_count, results);

    for (size_t i = 0; i < group->output_count; i++) {
        if (status == RVG_OK)
            status = deliver(group, kernel, i, results[i]);
        ort->ReleaseValue(results[i]);
    }
    return status;
}

rvg_status fall_back(struct group *group, OrtKernelContext *kernel, struct arena *arena)
{
    OrtSession *made, *none = NULL;

    if (!group->fallback) {
        RVG_TRY(open_session(group, arena, &made));
        if (!atomic_compare_exchange_strong(&group->fallback, &none, made))
            ort->ReleaseSession(made); /* another thread was first */
    }
    return run_session(group, kernel, arena);
}
