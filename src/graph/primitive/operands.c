#include "graph/primitive/operands.h"

#include "base/dtype.h"
#include "base/tensor_desc.h"
#include "graph/literal.h"

/* The tensors of an operand's scale and zero point. Each may be RVG_NO_ID. */
struct parameters {
    rvg_id scale, zero;
};

static const struct parameters unscaled = {RVG_NO_ID, RVG_NO_ID};

/* A null operand gives RVG_NO_ID. */
static rvg_status add_tensor(rvg_graph *graph, const rvg_operand *operand, const char *name,
                             const char *suffix, rvg_id *tensor)
{
    *tensor = RVG_NO_ID;
    if (!operand)
        return RVG_OK;
    RVG_TRY(ALLOCATED(name = arena_printf(&graph->arena, "%s%s", name, suffix)));
    RVG_TRY_AT(desc_validate(&operand->desc), "'%s'", name);
    if (!desc_is_known(&operand->desc) || operand->desc.layout == RVG_LAYOUT_ANY)
        return RVG_FAIL(RVG_INVALID, "'%s' is %s, and needs a known type, shape and layout", name,
                        rvg_desc_format(&operand->desc).text);
    return operand->data
               ? rvg_graph_add_constant(graph, name, &operand->desc, operand->data, tensor)
               : rvg_graph_add_input(graph, name, &operand->desc, tensor);
}

static rvg_status add_parameters(rvg_graph *graph, const rvg_operand *operand, const char *name,
                                 struct parameters *parameters)
{
    RVG_TRY(add_tensor(graph, operand->scale, name, ".scale", &parameters->scale));
    return add_tensor(graph, operand->zero_point, name, ".zero_point", &parameters->zero);
}

/* Null for a parameter that is absent or a single value. */
static const rvg_tensor_desc *grid_of(const rvg_graph *graph, rvg_id parameter)
{
    const rvg_tensor_desc *desc = rvg_graph_tensor_desc(graph, parameter);

    return desc && rvg_desc_elements(desc) != 1 ? desc : NULL;
}

/* How many elements share a parameter, along each axis. */
static rvg_status find_groups(const rvg_tensor_desc *shape, const rvg_tensor_desc *grid,
                              int64_t *groups)
{
    bool fits = grid->rank == shape->rank;

    for (int axis = 0; fits && axis < shape->rank; axis++) {
        fits = grid->dims[axis] > 0 && shape->dims[axis] % grid->dims[axis] == 0;
        groups[axis] = fits ? shape->dims[axis] / grid->dims[axis] : 0;
    }
    if (fits)
        return RVG_OK;
    return RVG_FAIL(RVG_INVALID,
                    "a scale or zero point of %s is one value, or has its rank and dims that "
                    "divide its own, and %s is neither",
                    rvg_desc_format(shape).text, rvg_desc_format(grid).text);
}

/* One op of the kind, whose parameters have the same groups. */
static rvg_status rescale(rvg_graph *graph, const char *kind, struct parameters parameters,
                          rvg_dtype dtype, rvg_id *x)
{
    const rvg_tensor_desc *shape = rvg_graph_tensor_desc(graph, *x), result = {dtype, RVG_UNKNOWN};
    int64_t groups[RVG_MAX_RANK];
    struct tensor *one;

    if (rvg_desc_elements(shape) == 0) /* it has no groups */
        parameters = unscaled;
    const rvg_tensor_desc *grid = grid_of(graph, parameters.scale);

    if (grid || (grid = grid_of(graph, parameters.zero)))
        RVG_TRY(find_groups(shape, grid, groups));
    if (parameters.scale == RVG_NO_ID) {
        RVG_TRY(literal_add(graph, RVG_F32, 1, &one));
        parameters.scale = one->id;
    }
    rvg_op_desc op = {kind, RVG_INPUTS(*x, parameters.scale, parameters.zero),
                      RVG_ATTRS(RVG_STRING("qtype", "per_group"),
                                RVG_INT_ARRAY("group_shape", groups, shape->rank)),
                      .output_descs = &result};

    op.input_count -= parameters.zero == RVG_NO_ID;
    op.attr_count = grid ? op.attr_count : 0;
    return rvg_graph_add_op(graph, &op, x);
}

static bool groups_differ(const rvg_graph *graph, struct parameters parameters)
{
    const rvg_tensor_desc *scales = grid_of(graph, parameters.scale);
    const rvg_tensor_desc *zeros = grid_of(graph, parameters.zero);

    return scales && zeros && !desc_same_shape(scales, zeros);
}

static rvg_status dequantize(rvg_graph *graph, struct parameters parameters, rvg_id *x)
{
    if (groups_differ(graph, parameters)) {
        RVG_TRY(dequantize(graph, (struct parameters){RVG_NO_ID, parameters.zero}, x));
        parameters.zero = RVG_NO_ID;
    }
    return rescale(graph, "DynamicDequantize", parameters, RVG_F32, x);
}

static rvg_status quantize(rvg_graph *graph, struct parameters parameters, rvg_dtype dtype,
                           rvg_id *x)
{
    RVG_TRY(as_float(graph, x));
    if (groups_differ(graph, parameters)) {
        RVG_TRY(quantize(graph, (struct parameters){parameters.scale, RVG_NO_ID}, RVG_F32, x));
        parameters.scale = RVG_NO_ID;
    }
    return rescale(graph, "DynamicQuantize", parameters, dtype, x);
}

rvg_status cast_to(rvg_graph *graph, rvg_dtype dtype, rvg_id *x)
{
    const rvg_tensor_desc result = {dtype, RVG_UNKNOWN};

    if (dtype_of(graph, *x) == dtype)
        return RVG_OK;
    return rvg_graph_add_op(graph,
                            &(rvg_op_desc){"TypeCast", RVG_INPUTS(*x), .output_descs = &result}, x);
}

static bool is_quantized_type(rvg_dtype dtype)
{
    return dtype == RVG_S32 || is_integer_byte(storage_type(dtype));
}

rvg_status as_float(rvg_graph *graph, rvg_id *x)
{
    rvg_dtype dtype = dtype_of(graph, *x);

    if (dtype_is_float(dtype))
        return RVG_OK;
    return is_quantized_type(dtype) ? dequantize(graph, unscaled, x) : cast_to(graph, RVG_F32, x);
}

rvg_status read_operand(rvg_graph *graph, const rvg_operand *operand, const char *name, rvg_id *x)
{
    struct parameters parameters;

    RVG_TRY(add_tensor(graph, operand, name, "", x));
    RVG_TRY(add_parameters(graph, operand, name, &parameters));
    if (operand_is_scaled(operand))
        RVG_TRY_AT(dequantize(graph, parameters, x), "'%s'", name);
    return RVG_OK;
}

static rvg_status cast_stochastically(rvg_graph *graph, rvg_dtype dtype, rvg_id *x)
{
    const rvg_tensor_desc result = {dtype, RVG_UNKNOWN};
    rvg_id seed;

    RVG_TRY(rvg_graph_add_input(graph, "seed", &(rvg_tensor_desc){RVG_S32}, &seed));
    RVG_TRY(cast_to(graph, RVG_S64, &seed));
    RVG_TRY(as_float(graph, x));
    return rvg_graph_add_op(
        graph, &(rvg_op_desc){"StochasticCast", RVG_INPUTS(*x, seed), .output_descs = &result}, x);
}

static rvg_status bound(rvg_graph *graph, const char *kind, int32_t limit, rvg_id *x)
{
    struct tensor *literal;

    RVG_TRY(literal_add(graph, RVG_S64, limit, &literal));
    return rvg_graph_add_op(graph, &(rvg_op_desc){kind, RVG_INPUTS(*x, literal->id)}, x);
}

/* No op quantises to or from s64. A plain cast would truncate a float, and wrap around in s32. */
static rvg_status cast_to_nearest(rvg_graph *graph, rvg_dtype dtype, rvg_id *x)
{
    rvg_dtype from = dtype_of(graph, *x);

    if (dtype_is_float(from) && dtype == RVG_S64)
        RVG_TRY(rvg_graph_add_op(graph, &(rvg_op_desc){"Round", RVG_INPUTS(*x)}, x));
    if (from == RVG_S64 && dtype == RVG_S32) {
        RVG_TRY(bound(graph, "Maximum", INT32_MIN, x));
        RVG_TRY(bound(graph, "Minimum", INT32_MAX, x));
    }
    return cast_to(graph, dtype, x);
}

/* A float becomes an integer by quantising, which rounds to nearest where a cast would truncate. */
static rvg_status convert(rvg_graph *graph, const rvg_operand *operand,
                          struct parameters parameters, rvg_rounding rounding, rvg_id *x)
{
    rvg_dtype from = dtype_of(graph, *x), to = operand->desc.dtype ? operand->desc.dtype : from;

    RVG_TRY(desc_validate(&(rvg_tensor_desc){to}));
    if (operand->data)
        return RVG_FAIL(RVG_INVALID, "it is written, and cannot be a constant");
    if (rounding == RVG_ROUND_STOCHASTIC) {
        if (operand_is_scaled(operand))
            RVG_TRY(quantize(graph, parameters, RVG_F32, x));
        return cast_stochastically(graph, to, x);
    }
    return operand_is_scaled(operand) || (dtype_is_float(from) && is_quantized_type(to))
               ? quantize(graph, parameters, to, x)
               : cast_to_nearest(graph, to, x);
}

rvg_status write_operand(rvg_graph *graph, const rvg_operand *operand, const char *name,
                         rvg_rounding rounding, rvg_id *x)
{
    struct parameters parameters;

    RVG_TRY(add_parameters(graph, operand, name, &parameters));
    RVG_TRY_AT(convert(graph, operand, parameters, rounding, x), "'%s'", name);
    return RVG_OK;
}

rvg_status round_to_operand(rvg_graph *graph, const rvg_operand *operand, const char *name,
                            rvg_id *x)
{
    struct parameters parameters;

    RVG_TRY(add_parameters(graph, operand, name, &parameters));
    RVG_TRY_AT(convert(graph, operand, parameters, RVG_ROUND_NEAREST_EVEN, x), "'%s'", name);
    return operand_is_scaled(operand) ? dequantize(graph, parameters, x) : RVG_OK;
}
