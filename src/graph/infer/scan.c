/* The two ends of a scan. They may have more outputs than an inference holds. */
#include "graph/scan.h"

#include <string.h>

#include "graph/edit.h"
#include "graph/infer/infer.h"

static rvg_status set_output(struct inference *inference, size_t slot, rvg_tensor_desc desc)
{
    desc.layout = RVG_LAYOUT_DENSE;
    if (desc.dtype != RVG_DTYPE_UNKNOWN && rvg_dtype_bits(desc.dtype) < 8)
        return RVG_FAIL(RVG_UNSUPPORTED, "its tensors cannot have 4-bit elements");
    if (slot < MAX_INFERRED_OUTPUTS) {
        inference->outputs[slot] = desc;
        return RVG_OK;
    }
    RVG_TRY_AT(desc_narrow(&desc, &inference->op->outputs[slot]->desc), "output %zu", slot);
    inference->op->outputs[slot]->desc = desc;
    return RVG_OK;
}

static rvg_status drop_turns(rvg_tensor_desc *desc, int64_t turns)
{
    if (desc->rank == RVG_UNKNOWN)
        return RVG_OK;
    if (desc->rank == 0 || !unify_dims(&turns, desc->dims[0]))
        return RVG_FAIL(RVG_INVALID, "a sequence is %s, and needs one row for each turn",
                        rvg_desc_format(desc).text);
    memmove(desc->dims, desc->dims + 1, --desc->rank * sizeof *desc->dims);
    desc->dims[desc->rank] = 0;
    return RVG_OK;
}

static rvg_status add_turns(rvg_tensor_desc *desc, int64_t turns)
{
    if (desc->rank == RVG_UNKNOWN)
        return RVG_OK;
    if (desc->rank == RVG_MAX_RANK)
        return RVG_FAIL(RVG_UNSUPPORTED, "a stacked result is past rank %d", RVG_MAX_RANK);
    memmove(desc->dims + 1, desc->dims, desc->rank++ * sizeof *desc->dims);
    desc->dims[0] = turns;
    return RVG_OK;
}

rvg_status infer_scan_begin(struct inference *inference)
{
    const struct op *op = inference->op;
    int64_t turns = op_int(op, "turns"), states = op_int(op, "states");

    if (turns < 0 || (uint64_t)states > op->input_count || op->output_count != 1 + op->input_count)
        return RVG_FAIL(RVG_INVALID, "it needs a count of turns, an input for each state, and one "
                                     "output more than it has inputs");
    if (op_int(op, "conditional") && (!states || inference->source->dtype != RVG_BOOLEAN ||
                                      rvg_desc_elements(inference->source) != 1))
        return RVG_FAIL(RVG_INVALID, "its condition, state 0, must be one boolean");
    inference->outputs[SCAN_TOKEN] = RVG_DESC(RVG_BOOLEAN, 0);
    for (size_t i = 0; i < op->input_count; i++) {
        rvg_tensor_desc desc = *input_desc(inference, i);

        if ((int64_t)i >= states)
            RVG_TRY(drop_turns(&desc, turns));
        RVG_TRY(set_output(inference, 1 + i, desc));
    }
    return RVG_OK;
}

static rvg_status check_state(rvg_tensor_desc *next, const rvg_tensor_desc *first)
{
    if (next->dtype && first->dtype && next->dtype != first->dtype)
        return RVG_FAIL(RVG_INVALID, "%s becomes %s", rvg_dtype_name(first->dtype),
                        rvg_dtype_name(next->dtype));
    next->layout = RVG_LAYOUT_DENSE;
    return unify_shapes(next, first);
}

rvg_status infer_scan_end(struct inference *inference)
{
    const struct op *op = inference->op, *begin = scan_begin_of(op);

    if (!begin || begin->kind != OP_ScanBegin ||
        begin->outputs[SCAN_TOKEN] != op->inputs[SCAN_TOKEN])
        return RVG_FAIL(RVG_INVALID, "its first input must be the first output of a ScanBegin");
    size_t states = op_int(begin, "states");

    if (op->input_count != 1 + op->output_count || op->output_count < states)
        return RVG_FAIL(RVG_INVALID, "it needs an input and an output for each state and result");
    for (size_t i = 0; i < op->output_count; i++) {
        rvg_tensor_desc desc = after_token(op->inputs)[i]->desc;

        if (i < states)
            RVG_TRY_AT(check_state(&desc, &begin->inputs[i]->desc), "state %zu", i);
        else
            RVG_TRY(add_turns(&desc, op_int(begin, "turns")));
        RVG_TRY(set_output(inference, i, desc));
    }
    return RVG_OK;
}
