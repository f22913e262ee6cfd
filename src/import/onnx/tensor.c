/* Data types, declared inputs and constants. */
#include <inttypes.h>
#include <string.h>

#include "import/onnx/node.h"

/* By TensorProto.DataType. The onnx.proto that is installed may name only the older ones. */
static const struct {
    const char *name;
    rvg_dtype dtype;
    int emulated_bits; /* of one that graphs lack, but constants may have */
} types[] = {
    {"undefined"},
    {"float", RVG_F32},
    {"uint8", RVG_U8},
    {"int8", RVG_S8},
    {"uint16", .emulated_bits = 16},
    {"int16", .emulated_bits = 16},
    {"int32", RVG_S32},
    {"int64", RVG_S64},
    {"string"},
    {"bool", RVG_BOOLEAN},
    {"float16", RVG_F16},
    {"double", .emulated_bits = 64},
    {"uint32", .emulated_bits = 32},
    {"uint64", .emulated_bits = 64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", RVG_BF16},
    {"float8e4m3fn", RVG_F8_E4M3},
    {"float8e4m3fnuz"},
    {"float8e5m2", RVG_F8_E5M2},
    {"float8e5m2fnuz"},
    {"uint4", RVG_U4},
    {"int4", RVG_S4},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
};

rvg_status onnx_dtype(int64_t code, rvg_dtype *dtype)
{
    if ((uint64_t)code >= LENGTH(types))
        return RVG_FAIL(RVG_UNSUPPORTED, "data type %" PRId64 " is not known", code);
    *dtype = types[code].dtype;
    return *dtype ? RVG_OK
                  : RVG_FAIL(RVG_UNSUPPORTED, "data type %s is not supported", types[code].name);
}

const char *onnx_type_name(int code)
{
    return types[code].name;
}

int onnx_emulated_bits(int64_t code)
{
    return (uint64_t)code < LENGTH(types) ? types[code].emulated_bits : 0;
}

bool onnx_is_integer(rvg_dtype dtype)
{
    return dtype == RVG_S64 || dtype == RVG_S32 || dtype == RVG_S8 || dtype == RVG_U8 ||
           dtype == RVG_S4 || dtype == RVG_U4;
}

bool onnx_is_f8(rvg_dtype dtype)
{
    return dtype == RVG_F8_E4M3 || dtype == RVG_F8_E5M2;
}

static rvg_status set_rank(rvg_tensor_desc *desc, size_t rank)
{
    if (rank > RVG_MAX_RANK)
        return RVG_FAIL(RVG_UNSUPPORTED, "rank %zu is past the limit of %d", rank, RVG_MAX_RANK);
    desc->rank = (int)rank;
    return RVG_OK;
}

static rvg_status describe_tensor(const Onnx__TensorProto *tensor, rvg_tensor_desc *desc)
{
    *desc = (rvg_tensor_desc){0};
    RVG_TRY(onnx_dtype(tensor->data_type, &desc->dtype));
    RVG_TRY(set_rank(desc, tensor->n_dims));
    for (int axis = 0; axis < desc->rank; axis++)
        desc->dims[axis] = tensor->dims[axis];

    int64_t elements = rvg_desc_elements(desc);

    if (elements < 0 || elements > INT64_MAX / rvg_dtype_bits(desc->dtype))
        return RVG_FAIL(RVG_INVALID, "%s is no possible shape", rvg_desc_format(desc).text);
    return RVG_OK;
}

static rvg_status expect_count(const rvg_tensor_desc *desc, size_t found, size_t wanted,
                               const char *unit)
{
    return found == wanted ? RVG_OK
                           : RVG_FAIL(RVG_INVALID, "it holds %zu %s, but %s needs %zu", found, unit,
                                      rvg_desc_format(desc).text, wanted);
}

/* Types of up to 32 bits are stored in the low bytes of int32_data, and 4-bit ones in pairs. */
static rvg_status narrow(struct arena *arena, const Onnx__TensorProto *tensor,
                         const rvg_tensor_desc *desc, rvg_data **data)
{
    size_t size = (rvg_dtype_bits(desc->dtype) + 7) / 8;

    RVG_TRY(expect_count(desc, tensor->n_int32_data, rvg_desc_bytes(desc) / size, "values"));
    RVG_TRY(arena_data(arena, NULL, rvg_desc_bytes(desc), data));
    for (size_t i = 0; i < tensor->n_int32_data; i++)
        memcpy((char *)rvg_data_bytes(*data) + i * size, &tensor->int32_data[i], size);
    return RVG_OK;
}

static rvg_status decode_values(const struct onnx_model *model, struct arena *arena,
                                const Onnx__TensorProto *tensor, const rvg_tensor_desc *desc,
                                rvg_data **data)
{
    size_t bytes = rvg_desc_bytes(desc), elements = rvg_desc_elements(desc);

    if (tensor->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL && bytes)
        return onnx_read_external(model, arena, tensor, bytes, data);
    if (tensor->raw_data.len) {
        RVG_TRY(expect_count(desc, tensor->raw_data.len, bytes, "bytes"));
        return onnx_share_parsed(arena, tensor->raw_data.data, bytes, data);
    }
    if (desc->dtype == RVG_F32) {
        RVG_TRY(expect_count(desc, tensor->n_float_data, elements, "values"));
        return onnx_share_parsed(arena, tensor->float_data, bytes, data);
    }
    if (desc->dtype == RVG_S64) {
        RVG_TRY(expect_count(desc, tensor->n_int64_data, elements, "values"));
        return onnx_share_parsed(arena, tensor->int64_data, bytes, data);
    }
    return narrow(arena, tensor, desc, data);
}

rvg_status onnx_decode_tensor(const struct onnx_model *model, struct arena *arena,
                              const Onnx__TensorProto *tensor, rvg_tensor_desc *desc,
                              rvg_data **data)
{
    RVG_TRY(describe_tensor(tensor, desc));
    RVG_TRY(decode_values(model, arena, tensor, desc, data));

    uint8_t *bytes = rvg_data_bytes(*data);

    for (size_t i = 0; desc->dtype == RVG_BOOLEAN && i < rvg_data_size(*data); i++)
        if (bytes[i] > 1)
            return RVG_FAIL(RVG_INVALID, "a boolean holds %d", bytes[i]);
    return RVG_OK;
}

/* The same tensor in a plain type of that width, so that it decodes as one. */
static Onnx__TensorProto same_bits(const Onnx__TensorProto *tensor, int *bits)
{
    Onnx__TensorProto plain = *tensor;
    bool is_double = tensor->data_type == ONNX__TENSOR_PROTO__DATA_TYPE__DOUBLE;

    *bits = !is_double && tensor->n_uint64_data ? 64 : onnx_emulated_bits(tensor->data_type);
    plain.data_type = *bits == 64   ? ONNX__TENSOR_PROTO__DATA_TYPE__INT64
                      : *bits == 32 ? ONNX__TENSOR_PROTO__DATA_TYPE__INT32
                                    : ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT16;
    plain.int64_data = is_double ? (int64_t *)tensor->double_data : (int64_t *)tensor->uint64_data;
    plain.n_int64_data = is_double ? tensor->n_double_data : tensor->n_uint64_data;
    return plain;
}

rvg_status onnx_decode_emulated(const struct onnx_model *model, struct arena *arena,
                                const Onnx__TensorProto *tensor, rvg_tensor_desc *desc,
                                rvg_data **data)
{
    int bits;
    Onnx__TensorProto plain = same_bits(tensor, &bits);

    RVG_TRY(onnx_decode_tensor(model, arena, &plain, desc, data));
    if (tensor->data_type == ONNX__TENSOR_PROTO__DATA_TYPE__DOUBLE)
        return RVG_OK;
    const char *source = rvg_data_bytes(*data);

    desc->dtype = RVG_S64;
    RVG_TRY(arena_data(arena, NULL, rvg_desc_bytes(desc), data));
    int64_t *wide = rvg_data_bytes(*data);

    for (int64_t i = 0; i < rvg_desc_elements(desc); i++) {
        int64_t integer = 0;

        memcpy(&integer, source + i * (bits / 8), bits / 8);
        if ((wide[i] = onnx_wrap_emulated(tensor->data_type, integer)) < 0 &&
            tensor->data_type == ONNX__TENSOR_PROTO__DATA_TYPE__UINT64)
            return RVG_FAIL(RVG_UNSUPPORTED, "a uint64 of 2^63 or more is not supported");
    }
    return RVG_OK;
}

/* A Constant node holds a tensor, or numbers that stand for one. */
static rvg_status constant_as_tensor(const Onnx__NodeProto *node, Onnx__TensorProto *tensor)
{
    Onnx__AttributeProto *value = node->n_attribute == 1 ? node->attribute[0] : NULL;
    const char *name = value && value->name ? value->name : "";
    bool is_list = !strcmp(name, "value_ints") || !strcmp(name, "value_floats");

    if (!strcmp(name, "value") && value->t) {
        *tensor = *value->t;
    } else if (!strcmp(name, "value_int") || !strcmp(name, "value_ints")) {
        tensor->data_type = ONNX__TENSOR_PROTO__DATA_TYPE__INT64;
        tensor->int64_data = is_list ? value->ints : &value->i;
        tensor->n_int64_data = is_list ? value->n_ints : 1;
    } else if (!strcmp(name, "value_float") || !strcmp(name, "value_floats")) {
        tensor->data_type = ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT;
        tensor->float_data = is_list ? value->floats : &value->f;
        tensor->n_float_data = is_list ? value->n_floats : 1;
    } else {
        return RVG_FAIL(RVG_UNSUPPORTED, "a Constant must hold one numeric value");
    }
    if (is_list) {
        tensor->n_dims = 1;
        tensor->dims[0] = (int64_t)(tensor->n_int64_data + tensor->n_float_data);
    }
    return RVG_OK;
}

/* An optional input must be given, and so is a tensor like any other. */
static const Onnx__TypeProto__Tensor *tensor_type_of(const Onnx__ValueInfoProto *input)
{
    const Onnx__TypeProto *type = input->type;

    if (type && type->value_case == ONNX__TYPE_PROTO__VALUE_OPTIONAL_TYPE)
        type = type->optional_type->elem_type;
    return type && type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE ? type->tensor_type
                                                                           : NULL;
}

rvg_status onnx_describe_input(const Onnx__ValueInfoProto *input, rvg_tensor_desc *desc)
{
    const Onnx__TypeProto__Tensor *type = tensor_type_of(input);

    if (!type)
        return RVG_FAIL(RVG_UNSUPPORTED, "it must be declared as a dense tensor");

    const Onnx__TensorShapeProto *shape = type->shape;

    *desc = (rvg_tensor_desc){.rank = RVG_UNKNOWN};
    RVG_TRY(onnx_dtype(type->elem_type, &desc->dtype));
    if (shape)
        RVG_TRY(set_rank(desc, shape->n_dim));
    for (int axis = 0; axis < desc->rank; axis++) {
        const Onnx__TensorShapeProto__Dimension *dim = shape->dim[axis];
        bool is_number = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;

        desc->dims[axis] = is_number && dim->dim_value >= 0 ? dim->dim_value : RVG_UNKNOWN;
        if (rvg_dim_is_open(desc->dims[axis]))
            return RVG_FAIL(RVG_INVALID, "axis %d has no possible size", axis);
    }
    return RVG_OK;
}

const char *onnx_axis_name(const Onnx__ValueInfoProto *input, int axis)
{
    const Onnx__TensorShapeProto__Dimension *dim = tensor_type_of(input)->shape->dim[axis];

    return dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM ? dim->dim_param
                                                                                   : NULL;
}

static const Onnx__SparseTensorProto *sparse_value_of(const struct symbol *symbol)
{
    const Onnx__NodeProto *node = symbol->producer ? symbol->producer->proto : NULL;

    return node && node->n_attribute == 1 ? node->attribute[0]->sparse_tensor
                                          : symbol->sparse_initializer;
}

/* An index is one number for the flat tensor, or one for each axis. -1 if it is out of range. */
static int64_t sparse_position(const rvg_tensor_desc *dense, const int64_t *index, bool is_flat)
{
    int64_t position = 0;

    if (is_flat)
        return *index >= 0 && *index < rvg_desc_elements(dense) ? *index : -1;
    for (int axis = 0; axis < dense->rank; axis++) {
        if (index[axis] < 0 || index[axis] >= dense->dims[axis])
            return -1;
        position = position * dense->dims[axis] + index[axis];
    }
    return position;
}

static rvg_status spread_values(struct symbol *dense, const struct value *values,
                                const struct value *indices)
{
    int64_t count = rvg_desc_elements(&values->desc);
    bool is_flat = indices->desc.rank == 1;
    int width = is_flat ? 1 : dense->desc->rank, size = rvg_dtype_bits(values->desc.dtype) / 8;
    const int64_t *index = rvg_data_bytes(indices->data);
    char *bytes = rvg_data_bytes(dense->data);

    if (indices->desc.dtype != RVG_S64 || rvg_desc_elements(&indices->desc) != count * width)
        return RVG_FAIL(RVG_INVALID, "it needs one int64 index for each of its values");
    memset(bytes, 0, rvg_desc_bytes(dense->desc));
    for (int64_t i = 0; i < count; i++, index += width) {
        int64_t position = sparse_position(dense->desc, index, is_flat);

        if (position < 0)
            return RVG_FAIL(RVG_INVALID, "index %" PRId64 " is outside its shape", i);
        memcpy(bytes + position * size, (char *)rvg_data_bytes(values->data) + i * size, size);
    }
    return RVG_OK;
}

/* It becomes dense. */
static rvg_status decode_sparse(struct onnx_model *model, const Onnx__SparseTensorProto *sparse,
                                struct symbol *symbol)
{
    struct value values, indices;

    if (!sparse->values || !sparse->indices)
        return RVG_FAIL(RVG_INVALID, "a sparse tensor needs values and indices");
    Onnx__TensorProto dense = *sparse->values;

    dense.dims = sparse->dims;
    dense.n_dims = sparse->n_dims;
    RVG_TRY(describe_tensor(&dense, symbol->desc));
    if (rvg_desc_elements(symbol->desc) > MAX_MADE_ELEMENTS ||
        rvg_dtype_bits(symbol->desc->dtype) < 8)
        return RVG_FAIL(
            RVG_UNSUPPORTED,
            "a sparse tensor of 4 bits, or of more than 2^26 elements, is not supported");
    RVG_TRY(onnx_decode_tensor(model, model->arena, sparse->values, &values.desc, &values.data));
    RVG_TRY(onnx_decode_tensor(model, model->arena, sparse->indices, &indices.desc, &indices.data));
    RVG_TRY(arena_data(model->arena, NULL, rvg_desc_bytes(symbol->desc), &symbol->data));
    return spread_values(symbol, &values, &indices);
}

static rvg_status decode_symbol(struct onnx_model *model, struct symbol *symbol)
{
    int64_t length;
    Onnx__TensorProto tensor = {.dims = &length};

    if (!(symbol->desc = arena_allocate(model->arena, 1, sizeof *symbol->desc)))
        return RVG_OUT_OF_MEMORY;
    if (symbol->input)
        return onnx_describe_input(symbol->input, symbol->desc);
    if (sparse_value_of(symbol))
        return decode_sparse(model, sparse_value_of(symbol), symbol);
    if (symbol->producer)
        RVG_TRY(constant_as_tensor(symbol->producer->proto, &tensor));
    if (symbol->initializer)
        tensor = *symbol->initializer;
    symbol->emulated = onnx_emulated_bits(tensor.data_type) ? tensor.data_type : 0;
    return (symbol->emulated ? onnx_decode_emulated : onnx_decode_tensor)(
        model, model->arena, &tensor, symbol->desc, &symbol->data);
}

/* Of the operators, only Constant has no mapping. */
static bool is_constant(const struct symbol *symbol)
{
    return symbol->producer ? !symbol->producer->row->map
                            : symbol->initializer || symbol->sparse_initializer;
}

rvg_status onnx_decode_symbols(struct onnx_model *model)
{
    for (size_t i = 0; i < model->symbol_count; i++) {
        struct symbol *symbol = model->symbols[i];

        if (symbol->input || (symbol->used && is_constant(symbol)))
            RVG_TRY_AT(decode_symbol(model, symbol), "tensor '%s'", symbol->name);
    }
    return RVG_OK;
}
