#include "primitives/byte_table.h"

#include <string.h>

#include "base/dtype.h"
#include "base/runtime_size.h"
#include "cpu/stream.h"

enum { PORT_KEYS, PORT_ENTRIES };

static rvg_dtype dtype_of(const struct primitive_desc *desc, const struct post_ops *chain,
                          struct value value)
{
    if (value.kind == VALUE_ARG)
        return desc->args[value.index].memory.dtype;
    return value.kind == VALUE_POST_OP ? chain->ops[value.index].dtype : RVG_DTYPE_UNKNOWN;
}

/* The earliest byte that decides a post-op, or none. `keys` has those of the post-ops before it. */
static struct value key_of(const struct primitive_desc *desc, const struct post_ops *chain,
                           int index, const struct value *keys)
{
    struct value key = {VALUE_NONE};

    for (int i = 0; i < MAX_POST_OP_INPUTS; i++) {
        struct value input = chain->ops[index].inputs[i];

        if (value_is_literal(input))
            continue;
        if (input.kind == VALUE_POST_OP && keys[input.index].kind != VALUE_NONE)
            input = keys[input.index];
        if (!is_integer_byte(dtype_of(desc, chain, input)) ||
            (key.kind != VALUE_NONE && !same_value(key, input)))
            return (struct value){VALUE_NONE};
        key = input;
    }
    return key;
}

OUT_OF_LINE static void build_expression(struct expr *e, const struct post_ops *chain, int index,
                                         const struct byte_table *table)
{
    expr_id values[MAX_POST_OPS] = {0};

    expr_port(e, (struct port){table->key_dtype});
    expr_port(e, (struct port){chain->ops[index].dtype});
    for (int i = 0; i <= index; i++) {
        expr_id inputs[MAX_POST_OP_INPUTS] = {0};

        if (!(table->post_ops >> i & 1))
            continue;
        for (int input = 0; input < MAX_POST_OP_INPUTS; input++) {
            struct value value = chain->ops[i].inputs[input];

            if (!value_is_literal(value))
                inputs[input] = same_value(value, table->key) ? expr_load(e, PORT_KEYS, 0)
                                                              : values[value.index];
        }
        values[i] = post_op_apply(e, &chain->ops[i], inputs, false);
    }
    expr_store(e, PORT_ENTRIES, 0, values[index]);
}

static rvg_status fill(struct byte_table *table, const struct post_ops *chain, int index,
                       struct arena *scratch)
{
    struct kernel_set portable = {.arena = scratch};
    struct expr e = expr_make(scratch);
    struct kernel kernel;
    uint8_t keys[BYTE_VALUES];

    for (int key = 0; key < BYTE_VALUES; key++)
        keys[key] = (uint8_t)key;
    build_expression(&e, chain, index, table);
    RVG_TRY(stream_create(&portable, &(struct stream_desc){"table", &e}, &kernel));
    kernel_call(&kernel,
                &(struct stream_args){1, BYTE_VALUES, .ports = {{{keys}}, {{table->entries}}}});
    table->is_identity = table->key_dtype == chain->ops[index].dtype &&
                         memcmp(keys, table->entries, sizeof keys) == 0;
    return RVG_OK;
}

rvg_status byte_table_of(const struct primitive_desc *desc, const struct post_ops *chain, int index,
                         struct arena *arena, const struct byte_table **table)
{
    struct value keys[MAX_POST_OPS];
    struct byte_table *made;

    *table = NULL;
    if (!is_integer_byte(chain->ops[index].dtype) || !post_op_quantizes(&chain->ops[index]))
        return RVG_OK;
    for (int i = 0; i <= index; i++)
        keys[i] = key_of(desc, chain, i, keys);
    if (keys[index].kind == VALUE_NONE)
        return RVG_OK;
    RVG_TRY(NEW(arena, made, 1));
    made->key = keys[index];
    made->key_dtype = dtype_of(desc, chain, made->key);
    for (int i = 0; i <= index; i++)
        made->post_ops |= (uint32_t)same_value(keys[i], made->key) << i;

    struct arena scratch = arena_make(&arena->allocator);
    rvg_status status = fill(made, chain, index, &scratch);

    arena_free(&scratch);
    *table = made;
    return status;
}
