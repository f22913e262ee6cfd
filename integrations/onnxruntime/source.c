/* The constants that a session really has. While it compiles, a provider is shown the model's.
 * SessionOptions' AddInitializer replaces them afterwards, and no call tells of it. So constants
 * stay inputs of the fused node, and the first run takes them from there. */
#include <stdlib.h>
#include <string.h>

#include "onnxruntime/group.h"

static void *bytes_of(const struct submodel *submodel, const struct constant *constant)
{
    return constant->data ? rvg_data_bytes(constant->data) : submodel->bytes + constant->offset;
}

rvg_status note_constants(struct group *group, struct values fused_inputs)
{
    const struct submodel *submodel = &group->stated.submodel;

    RVG_TRY(NEW(&group->arena, group->constants, submodel->constants.count));
    for (size_t i = 0; i < submodel->constants.count; i++) {
        const struct constant *constant = &submodel->constants.items[i];

        group->constants[i] = (struct stated_constant){
            place_among(fused_inputs, constant->name),
            rvg_digest_of(bytes_of(submodel, constant), rvg_desc_bytes(&constant->desc))};
    }
    return RVG_OK;
}

static bool has_digest(const void *data, size_t size, rvg_digest expected)
{
    rvg_digest digest = rvg_digest_of(data, size);

    return digest.low == expected.low && digest.high == expected.high;
}

/* The session keeps its constants as long as it keeps the provider. */
static void leave_to_session(void *user)
{
    (void)user;
}

static rvg_status take_constant(const struct group *group, const OrtKernelContext *kernel,
                                size_t index, struct source *source)
{
    const struct constant *stated = &group->stated.submodel.constants.items[index];
    struct constant *taken = &source->submodel.constants.items[index];
    size_t size = rvg_desc_bytes(&stated->desc);
    struct tensor_type type;
    const OrtValue *value;
    const void *data;

    ORT_TRY(KernelContext_GetInput, kernel, group->constants[index].place, &value);
    RVG_TRY(read_tensor(value, &type, &data));
    if (!same_type_and_shape(&type.desc, &stated->desc))
        return RVG_FAIL(RVG_INVALID, "the session's initializer '%s' is %s, but the model's is %s",
                        stated->name, rvg_desc_format(&type.desc).text,
                        rvg_desc_format(&stated->desc).text);
    bool differs =
        !is_spoiled(&stated->file, data) && !has_digest(data, size, group->constants[index].digest);

    source->is_overridden |= differs;
    if (!stated->data) {
        if (differs)
            memcpy(source->submodel.bytes + stated->offset, data, size);
        return RVG_OK;
    }
    if (differs || (!stated->is_copy && !is_aligned(data, type.desc.dtype)))
        return rvg_data_create(NULL, data, size, &taken->data);
    if (stated->is_copy)
        return ALLOCATED(taken->data = rvg_data_retain(stated->data));
    return rvg_data_wrap(NULL, data, size, leave_to_session, NULL, &taken->data);
}

static rvg_status fill(const struct group *group, const OrtKernelContext *kernel,
                       struct source *source)
{
    const struct submodel *stated = &group->stated.submodel;
    struct submodel *submodel = &source->submodel;

    RVG_TRY(submodel_from_bytes(stated->bytes, stated->size, submodel));
    RVG_TRY(NEW(&submodel->arena, submodel->constants.items, stated->constants.count));
    submodel->constants.count = submodel->constants.capacity = stated->constants.count;
    for (size_t i = 0; i < stated->constants.count; i++)
        RVG_TRY(take_constant(group, kernel, i, source));
    if (source->is_overridden && group->provider->saves)
        say(group->provider->logger, ORT_LOGGING_LEVEL_WARNING,
            "the EPContext model was written before ONNX Runtime applied AddInitializer, and has "
            "the "
            "original's weights; AddExternalInitializers exports others");
    return submodel_open(submodel, group->name, &source->model);
}

rvg_status settle_source(struct group *group, const OrtKernelContext *kernel)
{
    struct source *made, *none = NULL;

    if (!group->settled && !group->stated.submodel.constants.count)
        group->settled = &group->stated;
    if (group->settled)
        return RVG_OK;
    if (!(made = calloc(1, sizeof *made)))
        return RVG_FAIL(RVG_OUT_OF_MEMORY, "cannot allocate a submodel");
    rvg_status status = fill(group, kernel, made);

    if (status != RVG_OK || !atomic_compare_exchange_strong(&group->settled, &none, made)) {
        source_release(made); /* unless it failed, another thread was first */
        free(made);
    }
    return status;
}

void source_release(struct source *source)
{
    rvg_model_close(source->model);
    submodel_release(&source->submodel);
}
