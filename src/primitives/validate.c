#include "primitives/validate.h"

#include <stdlib.h>
#include <string.h>

#include "base/tensor_desc.h"
#include "primitives/primitive.h"

OUT_OF_LINE void refuse_briefly(void)
{
    rvg_set_error("the file's description of it is not valid; 'rvgraph run' tells why");
}

rvg_status validate_memory(const struct memory_desc *memory)
{
    rvg_tensor_desc desc = {memory->dtype, memory->rank, .layout = RVG_LAYOUT_STRIDED};
    struct memory_desc normal = *memory;

    REQUIRE(memory->rank >= 0 && memory->rank <= RVG_MAX_RANK, "its rank is out of range");
    for (int axis = 0; axis < memory->rank; axis++) {
        REQUIRE(memory->dims[axis] >= 0 && memory->strides[axis] > INT64_MIN,
                "axis %d is out of range", axis);
        desc.dims[axis] = memory->dims[axis];
        desc.strides[axis] = llabs(memory->strides[axis]);
    }
    memory_normalise(&normal);
    REQUIRE(memcmp(normal.open, memory->open, sizeof normal.open) == 0,
            "an axis past its rank is open");
    REQUIRE(memory_equal(&normal, memory), "an axis of size 1 has a stride");
    return desc_validate(&desc);
}

/* One chain, and what its values may refer to. */
struct chain_scope {
    const struct primitive_desc *desc;
    const struct post_ops *chain;
    const struct memory_desc *dims;
};

static rvg_status validate_chain_arg(const struct chain_scope *scope, unsigned arg, bool written)
{
    const struct primitive_desc *desc = scope->desc;

    REQUIRE(arg >= (unsigned)primitive_class_of(desc->kind)->slot_count && arg < desc->arg_count &&
                memory_is_present(&desc->args[arg].memory) &&
                memory_same_dims(&desc->args[arg].memory, scope->dims) &&
                written == ((desc->args[arg].flags & ARG_WRITTEN) != 0),
            "argument %u does not fit its chain", arg);
    return RVG_OK;
}

static rvg_status validate_value(const struct chain_scope *scope, struct value value, int earlier,
                                 int params)
{
    bool has_result = primitive_class_of(scope->desc->kind)->slot_count > 0;
    const int limits[] = {[VALUE_NONE] = params ? 1 : 0, [VALUE_RESULT] = has_result,
                          [VALUE_ARG] = MAX_ARGS,        [VALUE_POST_OP] = earlier,
                          [VALUE_PARAM] = params,        [VALUE_INDEX] = scope->dims->rank};

    REQUIRE(value.kind <= VALUE_INDEX && value.index < limits[value.kind],
            "a chain reads a value that does not exist");
    return value.kind == VALUE_ARG ? validate_chain_arg(scope, value.index, false) : RVG_OK;
}

/* Functions, their arities and their types are checked where a chain becomes an expression. */
static rvg_status validate_chain(const struct chain_scope *scope)
{
    const struct post_ops *chain = scope->chain;

    REQUIRE(chain->count <= MAX_POST_OPS && chain->store_count <= MAX_STORES,
            "a chain is too long");
    for (int i = 0; i < chain->count; i++)
        for (int input = 0; input < MAX_POST_OP_INPUTS; input++)
            RVG_TRY(validate_value(scope, chain->ops[i].inputs[input], i, MAX_POST_OP_PARAMS));
    for (int i = 0; i < chain->store_count; i++) {
        RVG_TRY(validate_value(scope, chain->stores[i].value, chain->count, 0));
        RVG_TRY(validate_chain_arg(scope, chain->stores[i].arg, true));
    }
    return RVG_OK;
}

static rvg_status validate_inner(const struct chain_scope *scope)
{
    const struct primitive_desc *desc = scope->desc;

    if (desc->attributes.inner_value.kind == VALUE_NONE) {
        REQUIRE(!scope->chain->count && !scope->chain->store_count, "the inner chain has no value");
        return RVG_OK;
    }
    REQUIRE(memory_is_present(scope->dims), "there is no place for an inner chain");
    RVG_TRY(validate_chain(scope));
    return validate_value(scope, desc->attributes.inner_value, scope->chain->count, 0);
}

static rvg_status validate_args(const struct primitive_desc *desc, int slot_count)
{
    const struct post_ops *post = &desc->attributes.post;

    REQUIRE(desc->arg_count > (unsigned)slot_count && desc->arg_count <= MAX_ARGS,
            "%u arguments are too few or too many", desc->arg_count);
    for (unsigned arg = 0; arg < desc->arg_count; arg++) {
        RVG_TRY_AT(validate_memory(&desc->args[arg].memory), "argument %u", arg);
        REQUIRE(desc->attributes.in_loop ||
                    !(desc->args[arg].ring || desc->args[arg].flags & ARG_REUSED),
                "argument %u is described as in a loop", arg);
    }
    REQUIRE(post->store_count > 0 && post->stores[0].arg < desc->arg_count &&
                memory_elements(primitive_destination(desc)) > 0,
            "there is no destination");
    return RVG_OK;
}

static rvg_status validate_as(const struct primitive_desc *desc,
                              const struct primitive_class *class)
{
    const struct attributes *attributes = &desc->attributes;
    struct memory_desc inner_dims = {0};

    RVG_TRY(validate_args(desc, class->slot_count));

    RVG_TRY(class->validate(desc, &inner_dims));
    RVG_TRY(validate_inner(&(struct chain_scope){desc, &attributes->inner, &inner_dims}));
    return validate_chain(
        &(struct chain_scope){desc, &attributes->post, primitive_destination(desc)});
}

rvg_status primitive_validate(const struct primitive_desc *desc)
{
    REQUIRE((unsigned)desc->kind < PRIMITIVE_KIND_COUNT, "%u is not a kind of primitive",
            (unsigned)desc->kind);
    RVG_TRY_AT(validate_as(desc, primitive_class_of(desc->kind)), "%s",
               primitive_kind_name(desc->kind));
    return RVG_OK;
}
