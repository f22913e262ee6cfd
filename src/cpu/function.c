#include "cpu/function.h"

#include <ctype.h>
#include <strings.h>

#include "base/util.h"
#include "cpu/elementary.h"
#include "cpu/functions/table.h"

/* Functions are numbered through these, in this order. */
static const struct function_table *const tables[] = {&forward_functions, &rounding_functions,
                                                      &derivatives};

static const struct function *row_of(int function)
{
    for (size_t i = 0; i < COUNT_OF(tables) && function >= 0; i++) {
        if (function < tables[i]->count)
            return &tables[i]->rows[function];
        function -= tables[i]->count;
    }
    return NULL;
}

int function_named(const char *name)
{
    int initial = tolower((unsigned char)*name), function = 0;

    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (int row = 0; row < tables[i]->count; row++, function++)
            if (*tables[i]->rows[row].name == initial &&
                strcasecmp(name, tables[i]->rows[row].name) == 0)
                return function;
    return -1;
}

const char *function_name(int function)
{
    return row_of(function) ? row_of(function)->name : NULL;
}

int function_arity(int function)
{
    return row_of(function) ? row_of(function)->arity : 0;
}

static bool takes_as_float(const struct function *row, enum expr_type type)
{
    return type == TYPE_S32 && row->types & FOR_S32_AS_FLOAT;
}

static bool takes(const struct function *row, enum expr_type type)
{
    return (row->types & (FOR_ALL | FOR_F16)) >> type & 1 || takes_as_float(row, type);
}

bool function_computes_in_f16(int function)
{
    return row_of(function)->types & FOR_F16;
}

bool function_takes(int function, rvg_dtype dtype)
{
    return takes(row_of(function), expr_type_for(dtype));
}

static expr_id build(struct expr *e, const struct function *row, struct call c)
{
    if (row->build)
        return row->build(e, c);
    return row->arity == 1 ? expr_unary(e, row->op, c.x) : expr_binary(e, row->op, c.x, c.y);
}

expr_id function_call(struct expr *e, const char *name, struct call c)
{
    return build(e, row_of(function_named(name)), c);
}

expr_id function_apply(struct expr *e, int function, const expr_id *inputs, const float *params,
                       rvg_dtype dtype)
{
    const struct function *row = row_of(function);
    expr_id x[MAX_FUNCTION_INPUTS] = {0};

    if (e->status != RVG_OK)
        return 0;
    for (int i = 0; i < row->arity; i++) {
        enum expr_type type = expr_type_of(e, inputs[i]);

        if (!takes(row, type))
            return expr_fail(
                e, RVG_FAIL(RVG_INVALID, "input %d of %s has the wrong type", i, row->name));
        x[i] = takes_as_float(row, type) ? expr_convert(e, TYPE_F32, inputs[i]) : inputs[i];
    }

    expr_id result = build(e, row, (struct call){x[0], x[1], x[2], params[0], params[1], dtype});

    if (row->types & FOR_S32_AS_FLOAT && dtype == RVG_S32)
        result = expr_round(e, result);
    return expr_cast(e, dtype, result);
}
