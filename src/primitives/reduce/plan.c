#include "base/dtype.h"
#include "base/util.h"
#include "primitives/reduce/reduce.h"
#include "primitives/validate.h"

enum {
    SHORT_ROW = 24,      /* fewer members do not repay a fold across the lanes */
    FEW_COLUMNS = 8,     /* fewer groups leave most of a vector idle */
    WIDEST_BLOCK = 1024, /* groups side by side */
    SLICE_ALONG = 8192,  /* members that are summed in one go, spread over the lanes */
    SLICE_ACROSS = 256,  /* likewise, in one lane */
    MOST_SLICES = 512,
    SHARED_ELEMENTS = 4 * ITEM_ELEMENTS, /* a smaller tensor does not repay a phase for each pass */
};

rvg_status survey_validate(const struct primitive_desc *desc, uint32_t axes)
{
    const struct arg *source = &desc->args[SOURCE];

    REQUIRE(memory_is_present(&source->memory) && !(source->flags & ARG_WRITTEN) &&
                source->memory.rank == primitive_destination(desc)->rank,
            "there is no source of the result's rank");
    REQUIRE(axes >> source->memory.rank == 0, "an axis is out of range");
    return RVG_OK;
}

struct memory_desc survey_group_dims(const struct memory_desc *source, uint32_t axes)
{
    struct memory_desc groups = *source;

    for (int axis = 0; axis < groups.rank; axis++)
        if (axes >> axis & 1)
            groups.dims[axis] = 1;
    memory_normalise(&groups);
    return groups;
}

/* The innermost elements along `axes` that have one stride. */
struct run {
    int64_t length, stride;
};

static struct run run_along(const struct memory_desc *source, uint32_t axes)
{
    struct matrix_view view = view_of_layout(source, axes);
    struct run run = {1, INT64_MAX};

    for (int i = source->rank - 1; i >= source->rank - view.column_axes; i--) {
        int axis = view.order[i];

        if (source->dims[axis] == 1)
            continue;
        if (run.length == 1)
            run.stride = source->strides[axis];
        if (source->strides[axis] != run.stride * run.length)
            break;
        run.length *= source->dims[axis];
    }
    return run;
}

/* Vectors run where memory is contiguous, unless that is very short. */
static bool goes_across(const struct survey_desc *desc)
{
    struct run members = run_along(desc->source, desc->axes);
    struct run groups = run_along(desc->source, ~desc->axes);

    if (desc->multiplies)
        return true;
    if (groups.stride == 1)
        return groups.length >= FEW_COLUMNS || members.length < max_of(SHORT_ROW, groups.length);
    return members.length < SHORT_ROW && groups.length > members.length;
}

static void cut_blocks(struct survey *survey)
{
    const struct core_facts *core = target_core(&survey->plan->kernels.target);
    int64_t groups = memory_elements(&survey->dims[OVER_GROUPS]);
    int64_t bytes = max_of(survey->members, 1) * (int64_t)sizeof(float);
    int64_t fitting = max_of(1, core->l1_bytes / 4 / bytes);

    /* The source, the buffer and the result share L1. Long runs of groups that lie side by side
     * matter more. */
    if (survey->side_by_side)
        fitting = WIDEST_BLOCK;
    survey->blocks = survey->across ? tiling_make(1, groups, min_of(fitting, WIDEST_BLOCK), 1)
                                    : tiling_make(groups, 1, 1, fitting);

    struct tile largest = tiling_largest(&survey->blocks);

    survey->most_groups = largest.rows * largest.columns;
}

static void cut_slices(struct survey *survey)
{
    int64_t blocks = tiling_count(&survey->blocks), members = max_of(survey->members, 1);
    bool is_huge = members * survey->most_groups >= SHARED_ELEMENTS;
    int64_t unit = survey->across ? 1 : COLUMN_UNIT;
    int64_t slices =
        min_of(MOST_SLICES, divide_up(members, survey->across ? SLICE_ACROSS : SLICE_ALONG));

    /* Sharing takes a block out of cache between its passes, unless it was too large anyway. */
    survey->shares_slices = blocks % USUAL_THREADS && members >= 4 * USUAL_THREADS * unit &&
                            memory_elements(&survey->dims[OVER_MEMBERS]) >= SHARED_ELEMENTS &&
                            blocks < (is_huge ? 4 : 1) * USUAL_THREADS;
    if (survey->shares_slices)
        slices = round_up(slices, USUAL_THREADS);
    survey->slice_members = min_of(members, round_up(divide_up(members, slices), unit));
    survey->slices = divide_up(members, survey->slice_members);
    survey->shares_slices &= !survey->plan->desc->attributes.in_loop; /* but it sums alike */
}

/* A block's workspace holds its slices' parts of the statistics, and its buffer. */
static void plan_memory(struct survey *survey, bool buffers)
{
    int64_t row = survey->most_groups * (int64_t)sizeof(float);
    struct plan *plan = survey->plan;

    survey->buffer_at = round_up(MAX_STATISTICS * survey->slices * row, RVG_ALIGNMENT);
    survey->workspace_bytes =
        survey->buffer_at + round_up(buffers ? survey->members * row : 0, RVG_ALIGNMENT);
    plan->thread_bytes = round_up(MAX_STATISTICS * row, RVG_ALIGNMENT);
    if (survey->shares_slices)
        plan->shared_bytes = tiling_count(&survey->blocks) * survey->workspace_bytes;
    else
        plan->thread_bytes += survey->workspace_bytes;
}

/* The slices are few, so those of a huge group are long sums themselves. */
static rvg_status plan_spans(struct survey *survey)
{
    struct plan *plan = survey->plan;

    survey->span = survey->across ? SUM_SPAN : SLICE_ALONG;
    if (survey->slice_members > survey->span)
        RVG_TRY(carrier_create(&plan->kernels, survey->most_groups, &survey->carrier));
    survey->carrier_at = plan_reserve(plan, MAX_FOLDS * survey->carrier.scratch_bytes);
    return RVG_OK;
}

rvg_status survey_open(struct plan *plan, const struct survey_desc *desc, struct survey **survey)
{
    const struct memory_desc *source = desc->source;
    struct survey *s;

    if (!dtype_is_float(source->dtype))
        return DECLINE("the source is %s", rvg_dtype_name(source->dtype));
    RVG_TRY(NEW(plan->kernels.arena, s, 1));
    *s = (struct survey){plan, {*source, survey_group_dims(source, desc->axes)}};
    s->across = goes_across(desc);
    s->side_by_side = s->across && run_along(source, ~desc->axes).stride == 1;
    s->views[OVER_MEMBERS] = view_of_layout(source, s->across ? ~desc->axes : desc->axes);
    s->views[OVER_GROUPS] = view_of_layout(source, ~desc->axes);
    s->members = memory_elements(source) / memory_elements(&s->dims[OVER_GROUPS]);
    cut_blocks(s);
    cut_slices(s);
    plan_memory(s, desc->buffers);
    plan->state = *survey = s;
    return plan_spans(s);
}

static struct reduce_pass *current(struct survey *survey)
{
    return &survey->passes[survey->pass_count];
}

static void begin_expression(struct survey *survey, bool groups_are_columns)
{
    survey->e = (struct expr){.arena = survey->plan->kernels.arena};
    for (int i = 0; i < MAX_STATISTICS; i++)
        expr_port(&survey->e, groups_are_columns ? (struct port){RVG_F32, .same_every_row = true}
                                                 : (struct port){RVG_F32, COLUMNS_BROADCAST});
    expr_port(&survey->e, (struct port){RVG_F32});
}

rvg_status survey_begin_pass(struct survey *survey, enum pass_kind kind, struct chain_desc chain)
{
    chain.desc = survey->plan->desc;
    chain.dims = &survey->dims[kind];
    chain.view = survey->views[kind];
    current(survey)->kind = kind;
    begin_expression(survey, kind == OVER_GROUPS || survey->across);
    return chain_open(&current(survey)->chain, &chain, &survey->e);
}

rvg_status survey_begin_reading(struct survey *survey, expr_id *x)
{
    const struct attributes *attributes = &survey->plan->desc->attributes;

    RVG_TRY(survey_begin_pass(survey, OVER_MEMBERS,
                              (struct chain_desc){.ops = &attributes->inner,
                                                  attributes->inner_value,
                                                  .slots = 1 << SOURCE}));
    *x = expr_convert(&survey->e, TYPE_F32, survey_chain(survey, survey_slot(survey, SOURCE)));
    return RVG_OK;
}

/* The buffer's port reads the parts, with a row for each slice. */
static rvg_status plan_combining(struct survey *survey, struct reduce_pass *pass)
{
    int64_t parts_bytes = survey->slices * survey->most_groups * (int64_t)sizeof(float);

    begin_expression(survey, true);
    for (int i = 0; i < pass->fold_count; i++)
        expr_fold_into(&survey->e, pass->folds[i].op, pass->folds[i].statistic,
                       expr_load(&survey->e, PORT_BUFFER, pass->folds[i].statistic * parts_bytes));
    return stream_create(&survey->plan->kernels,
                         &(struct stream_desc){"combine", &survey->e, DOWN_ROWS, survey->slices,
                                               survey->most_groups},
                         &pass->combine);
}

/* With shared slices, each pass over the members is a phase, and so is a last one over groups. */
static void count_items(struct survey *survey)
{
    int64_t *items = survey->plan->items, blocks = tiling_count(&survey->blocks);

    *items = blocks;
    for (int i = 0; survey->shares_slices && i < survey->pass_count; i++)
        if (survey->passes[i].kind == OVER_MEMBERS)
            *items++ = blocks * survey->slices;
        else if (i == survey->pass_count - 1)
            *items = blocks;
}

rvg_status survey_end_pass(struct survey *survey, const char *name)
{
    struct reduce_pass *pass = &survey->passes[survey->pass_count++];
    struct stream_desc stream = {name, &survey->e, ANY_ORDER, 1, survey->most_groups};

    if (pass->kind == OVER_MEMBERS) {
        stream.usual_rows = survey->across ? survey->slice_members : survey->most_groups;
        stream.usual_columns = survey->across ? survey->most_groups : survey->slice_members;
        survey->plan->flops += (double)memory_elements(&survey->dims[OVER_MEMBERS]);
    }
    stream.usual_rows = min_of(stream.usual_rows, pass->chain.rows.dims[0]);
    stream.usual_columns = min_of(stream.usual_columns, pass->chain.columns.dims[0]);
    count_items(survey);
    RVG_TRY(stream_create(&survey->plan->kernels, &stream, &pass->kernel));
    return pass->fold_count && survey->slices > 1 ? plan_combining(survey, pass) : RVG_OK;
}

expr_id survey_slot(struct survey *survey, int slot)
{
    expr_id value = expr_load(&survey->e, chain_port_of(&current(survey)->chain, slot), 0);

    return expr_convert(&survey->e, TYPE_F32, value);
}

void survey_set_slot(struct survey *survey, int slot, expr_id value)
{
    expr_store(&survey->e, chain_port_of(&current(survey)->chain, slot), 0, value);
}

expr_id survey_buffer(struct survey *survey)
{
    return expr_load(&survey->e, PORT_BUFFER, 0);
}

void survey_set_buffer(struct survey *survey, expr_id value)
{
    expr_store(&survey->e, PORT_BUFFER, 0, value);
}

expr_id survey_statistic(struct survey *survey, int statistic)
{
    return expr_load(&survey->e, statistic, 0);
}

void survey_set_statistic(struct survey *survey, int statistic, expr_id value)
{
    expr_store(&survey->e, statistic, 0, value);
}

void survey_fold(struct survey *survey, enum expr_op op, int statistic, expr_id value)
{
    struct reduce_pass *pass = current(survey);

    pass->folds[pass->fold_count++] = (struct pass_fold){statistic, op, expr_fold_identity(op)};
    expr_fold_into(&survey->e, op, statistic, value);
}

expr_id survey_chain(struct survey *survey, expr_id result)
{
    return chain_append(&current(survey)->chain, &survey->e, &result, NULL);
}
