/* SparseToDense. */
#include "graph/sparse.h"

#include "base/dtype.h"
#include "graph/infer/infer.h"

static rvg_status check_indices(const struct inference *inference, size_t slot, const char *what,
                                const char *length_rule, int64_t *length)
{
    const rvg_tensor_desc *desc = input_desc(inference, slot);

    if ((desc->dtype == RVG_DTYPE_UNKNOWN || dtype_is_index(desc->dtype)) &&
        (desc->rank == RVG_UNKNOWN || (desc->rank == 1 && unify_dims(length, desc->dims[0]))))
        return RVG_OK;
    return RVG_FAIL(RVG_INVALID, "the %s are %s, and must be s32 or s64, %s", what,
                    rvg_desc_format(desc).text, length_rule);
}

static rvg_status check_values(const rvg_tensor_desc *values)
{
    rvg_dtype dtype = values->dtype;

    if (dtype != RVG_DTYPE_UNKNOWN && (!dtype_is_float(dtype) || rvg_dtype_bits(dtype) < 16))
        return RVG_FAIL(RVG_UNSUPPORTED, "the values are %s, and must be f32, f16 or bf16",
                        rvg_dtype_name(dtype));
    if (values->rank != RVG_UNKNOWN && values->rank != 1)
        return RVG_FAIL(RVG_INVALID, "the values are %s, and must be a vector",
                        rvg_desc_format(values).text);
    return RVG_OK;
}

rvg_status infer_sparse(struct inference *inference)
{
    static const char each_value[] = "one for each value";
    const struct op *op = inference->op;
    const rvg_tensor_desc *values = inference->source;
    int64_t rows = op_list_item(op, "shape", 0, -1), columns = op_list_item(op, "shape", 1, -1);
    int64_t count = values->rank == 1 ? values->dims[0] : RVG_UNKNOWN;

    if (op_attr(op, "shape")->count != 2 || rows < 0 || columns < 0 || rows >= INT32_MAX ||
        columns >= INT32_MAX)
        return RVG_FAIL(RVG_INVALID, "'shape' must be two fixed sizes, each below 2^31 - 1");
    RVG_TRY(check_values(values));
    RVG_TRY(check_indices(inference, SPARSE_COLUMNS, "columns", each_value, &count));
    RVG_TRY(op_string_is(op, "format", "csr")
                ? check_indices(inference, SPARSE_ROWS, "rows' starts",
                                "one for each row and one more", &(int64_t){rows + 1})
                : check_indices(inference, SPARSE_ROWS, "rows", each_value, &count));
    inference->outputs[0] = (rvg_tensor_desc){values->dtype, 2, {rows, columns}};
    return op->inputs[SPARSE_ROWS]->data && op->inputs[SPARSE_COLUMNS]->data ? sparse_read(op, NULL)
                                                                             : RVG_OK;
}
