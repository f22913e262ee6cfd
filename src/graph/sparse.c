#include "graph/sparse.h"

#include <inttypes.h>

#include "base/dtype.h"

static const char *element_of(const struct tensor *vector, int64_t index)
{
    int64_t stride = vector->desc.layout == RVG_LAYOUT_STRIDED ? vector->desc.strides[0] : 1;

    return (const char *)rvg_data_bytes(vector->data) +
           index * stride * dtype_bytes(vector->desc.dtype);
}

static int64_t index_at(const struct op *op, int slot, int64_t index)
{
    return dtype_read_index(op->inputs[slot]->desc.dtype, element_of(op->inputs[slot], index), 0);
}

static rvg_status check_row_starts(const struct op *op, int64_t rows)
{
    int64_t first = index_at(op, SPARSE_ROWS, 0), last = index_at(op, SPARSE_ROWS, rows);

    if (first != 0 || last != sparse_entry_count(op))
        return RVG_FAIL(RVG_INVALID,
                        "the rows' starts run from %" PRId64 " to %" PRId64
                        ", and must run from 0 to the number of entries, %" PRId64,
                        first, last, sparse_entry_count(op));
    for (int64_t row = 0; row < rows; row++)
        if (index_at(op, SPARSE_ROWS, row) > index_at(op, SPARSE_ROWS, row + 1))
            return RVG_FAIL(RVG_INVALID, "row %" PRId64 " starts before row %" PRId64 " does",
                            row + 1, row);
    return RVG_OK;
}

rvg_status sparse_read(const struct op *op, struct sparse_entry *entries)
{
    const struct tensor *values = op->inputs[SPARSE_VALUES];
    int64_t rows = op_list_item(op, "shape", 0, 0), columns = op_list_item(op, "shape", 1, 0);
    bool is_compressed = op_string_is(op, "format", "csr");

    if (is_compressed)
        RVG_TRY(check_row_starts(op, rows));
    for (int64_t i = 0, row = 0; i < sparse_entry_count(op); i++) {
        int64_t column = index_at(op, SPARSE_COLUMNS, i);

        row = is_compressed ? row : index_at(op, SPARSE_ROWS, i);
        while (is_compressed && index_at(op, SPARSE_ROWS, row + 1) <= i)
            row++;
        if (row < 0 || row >= rows || column < 0 || column >= columns)
            return RVG_FAIL(RVG_INVALID,
                            "entry %" PRId64 " is at [%" PRId64 ",%" PRId64
                            "], outside the shape [%" PRId64 ",%" PRId64 "]",
                            i, row, column, rows, columns);
        if (entries) {
            entries[i] = (struct sparse_entry){(int32_t)row, (int32_t)column};
            dtype_read_float(values->desc.dtype, element_of(values, i), &entries[i].value);
        }
    }
    return RVG_OK;
}
