/* Open dimensions as text. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/dims.h"
#include "base/util.h"

static bool is_full(const rvg_dims_text *out)
{
    return strlen(out->text) + 1 == sizeof out->text;
}

RVG_PRINTF(2) static void print(rvg_dims_text *out, const char *format, ...)
{
    size_t length = strlen(out->text);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(out->text + length, sizeof out->text - length, format, arguments);
    va_end(arguments);
}

static void print_dim(rvg_dims_text *out, const rvg_dims *dims, int64_t dim, bool is_operand);

static void print_sum(rvg_dims_text *out, const rvg_dims *dims, const struct formula *sum)
{
    for (int i = 0; i < sum->term_count; i++) {
        int64_t factor = sum->terms[i].factor;
        bool is_sum = dim_is_open(sum->terms[i].dim) &&
                      open_dim_of(dims, sum->terms[i].dim)->formula.kind == FORMULA_SUM;

        print(out, "%s", factor < 0 ? (i ? " - " : "-") : (i ? " + " : ""));
        if (imaxabs(factor) != 1)
            print(out, "%jd * ", imaxabs(factor));
        print_dim(out, dims, sum->terms[i].dim,
                  is_sum || imaxabs(factor) != 1 || (factor < 0 && !i));
    }
    if (sum->constant)
        print(out, " %c %jd", sum->constant < 0 ? '-' : '+', imaxabs(sum->constant));
}

static void print_formula(rvg_dims_text *out, const rvg_dims *dims, const struct formula *formula,
                          bool is_operand)
{
    static const struct {
        const char *function, *between;
    } spellings[FORMULA_KINDS] = {[FORMULA_PRODUCT] = {NULL, " * "},
                                  [FORMULA_QUOTIENT] = {NULL, " / "},
                                  [FORMULA_MIN] = {"min", ", "},
                                  [FORMULA_MAX] = {"max", ", "}};
    const char *function = spellings[formula->kind].function;

    if (function || is_operand)
        print(out, "%s(", function ? function : "");
    if (formula->kind == FORMULA_SUM) {
        print_sum(out, dims, formula);
    } else {
        print_dim(out, dims, formula->terms[0].dim, !function);
        print(out, "%s", spellings[formula->kind].between);
        print_dim(out, dims, formula->terms[1].dim, !function);
    }
    if (function || is_operand)
        print(out, ")");
}

/* An operand of a product or a quotient gets parentheses. So every other level of a formula prints
 * something before it descends, and a full text ends the descent. */
static void print_dim(rvg_dims_text *out, const rvg_dims *dims, int64_t dim, bool is_operand)
{
    rvg_dim_info info = rvg_dims_query(dims, dim);

    if (info.name)
        print(out, "%s", info.name);
    else if (info.low == info.high)
        print(out, "%s%" PRId64, dim_is_open(dim) ? "<=" : "", dim_bound(dim));
    else if (!is_full(out))
        print_formula(out, dims, &open_dim_of(dims, dim)->formula, is_operand);
}

rvg_dims_text rvg_dims_format(const rvg_dims *dims, int64_t dim)
{
    rvg_dims_text out = {""};

    print_dim(&out, dims, dim, false);
    return out;
}

rvg_dims_text rvg_dims_format_desc(const rvg_dims *dims, const rvg_tensor_desc *desc)
{
    rvg_dims_text out = {""};

    print(&out, "%s[", rvg_dtype_name(desc->dtype));
    for (int axis = 0; axis < min_of(desc->rank, RVG_MAX_RANK); axis++) {
        print(&out, "%s", axis ? "," : "");
        if (desc->dims[axis] == RVG_UNKNOWN)
            print(&out, "?");
        else
            print_dim(&out, dims, desc->dims[axis], false);
    }
    print(&out, "%s]", desc->rank < 0 ? "..." : "");
    return out;
}
