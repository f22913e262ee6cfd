/* The rows are rounded to integers, and multiplied with the weights as those are decoded. The rows
 * of all batches count as one matrix, which goes through the weights a band at a time.
 *
 * A whole run rounds all rows in a phase of its own, so that threads which share out the columns
 * do not each repeat that. A region rounds its own, unless the last one had the same rows. */
#include "base/runtime_size.h"
#include "cpu/matrix_unit.h"
#include "primitives/gemm/epilogue.h"
#include "primitives/matmul/scaled.h"

/* Beyond this many rows, fine rounding is slower than expanding the weights to f32. */
enum { MOST_FINE_ROWS = 16 };

/* From this many rows on, a matrix unit repays expanding the weights to bytes. */
enum { LEAST_MATRIX_ROWS = 7 };

/* The buffer of sums is wide enough for the epilogue to write long runs. */
enum { MOST_BAND_ROWS = 64, BUFFER_SUMS = 16 << 10, MOST_BUFFER_COLUMNS = 1024 };

enum { PHASE_ROUND, PHASE_MULTIPLY };

struct rounded {
    struct scaled_weights weights;
    struct batches batches;
    int64_t rows, columns, panels;
    int64_t tile_rows, band_rows;
    int64_t blocks, block_bytes;                     /* of a rounded row */
    struct kernel round, multiply[MAX_ROUNDED_ROWS]; /* by the tile's rows, less one */
    struct epilogue epilogue;
    const void *in_f32; /* if not null, the state of scaled_matmul, for when open rows are many */

    /* With ROUNDING_BYTES. `multiply` has one kernel, for full tiles. */
    const struct matrix_unit *unit;
    struct kernel expand;
    int64_t expanded_chunks, expanded_at;
    const struct rounded *on_rvv; /* if not null, the state for when open rows are few */
};

OUT_OF_LINE static int64_t rounded_bytes(const struct rounded *r, int64_t rows)
{
    return (r->unit ? round_up(rows, r->tile_rows) : rows) * r->blocks * r->block_bytes;
}

/* Planning */

static rvg_status choose_rounding(const struct plan *plan, const struct rounded *r,
                                  enum rounding *rounding)
{
    rvg_fpmath fpmath = plan->desc->attributes.fpmath;
    bool is_coarse = plan->desc->params.matmul.may_round_to_s8 && r->weights.format.bits == 4;

    *rounding = is_coarse ? ROUNDING_COARSE : ROUNDING_FINE;
    if (!target_has_rvv(&plan->kernels.target))
        return DECLINE("portable code is no faster in integers");
    if (!is_coarse && fpmath != RVG_FPMATH_F16 && fpmath != RVG_FPMATH_ANY)
        return DECLINE("the source may not be rounded");
    if (!is_coarse && r->rows > MOST_FINE_ROWS && !primitive_desc_is_open(plan->desc))
        return DECLINE("so many rows are faster in f32 than in 16-bit integers");
    if (r->batches.left.column != F32_BYTES)
        return DECLINE("the source's rows are not contiguous");
    return RVG_OK;
}

static rvg_status create_kernels(struct plan *plan, struct rounded *r, struct rounded_desc desc)
{
    const struct memory_desc *c = primitive_destination(plan->desc);
    struct epilogue_desc epilogue = {chain_of_post_ops(plan->desc, view_row_major(c->rank)),
                                     MATMUL_BIAS, r->rows, .buffers = true};

    RVG_TRY(rvv_round_create(&plan->kernels, &desc, &r->round));
    if (r->unit) {
        RVG_TRY(r->unit->create_expander(&plan->kernels, &desc.format, &r->expand));
        RVG_TRY(r->unit->create_scaled_kernel(&plan->kernels, &desc.format, r->multiply));
    }
    for (desc.rows = 1; !r->unit && desc.rows <= min_of(r->tile_rows, r->rows); desc.rows++)
        RVG_TRY(rvv_rounded_product_create(&plan->kernels, &desc, &r->multiply[desc.rows - 1]));
    return epilogue_plan(&plan->kernels, &epilogue, &r->epilogue);
}

/* A band stays in L2 while the weights pass by. A matrix unit needs only a part of its depth to. */
static void plan_work(struct plan *plan, struct rounded *r)
{
    const struct core_facts *core = target_core(&plan->kernels.target);
    int64_t fitting = r->unit ? MOST_BAND_ROWS : core->l2_bytes / 3 / rounded_bytes(r, 1);
    int64_t rows = min_of(round_up(r->rows, r->unit ? r->tile_rows : 1), MOST_BAND_ROWS);
    int64_t bytes = min_of(rows * MOST_BUFFER_COLUMNS, BUFFER_SUMS) * F32_BYTES;

    if (r->unit) {
        int64_t chunk_bytes = r->weights.format.chunk / MAX_BLOCK * r->unit->expanded_bytes;

        r->expanded_chunks = block_size(r->weights.chunks, core->l1_bytes / 2 / chunk_bytes, 1);
        r->expanded_at = bytes;
        bytes += (r->expanded_chunks + 1) * chunk_bytes;
    }
    r->band_rows =
        block_size(r->rows, min_of(max_of(fitting, r->tile_rows), MOST_BAND_ROWS), r->tile_rows);
    plan->thread_bytes = max_of((int64_t)plan->thread_bytes, bytes);
    bytes = rounded_bytes(r, runs_by_regions(plan->desc) ? r->band_rows : r->rows) +
            r->tile_rows * r->block_bytes;
    plan->shared_bytes = max_of((int64_t)plan->shared_bytes, bytes);
    plan->items[PHASE_ROUND] = divide_up(r->rows, r->tile_rows);
    plan->items[PHASE_MULTIPLY] = divide_up(r->rows, r->band_rows) * r->panels;
}

AT_LOAD static rvg_status plan_rounding(struct plan *plan, struct rounded *r,
                                        enum rounding rounding)
{
    struct rounded_desc desc = {rounding, .format = r->weights.format};

    desc.block = (int32_t)whole_words_dividing(desc.format.chunk, desc.format.bits, MAX_BLOCK);
    r->columns = matrix_columns(primitive_destination(plan->desc));
    r->panels = divide_up(r->columns, r->weights.panel);
    r->tile_rows = rounded_tile_rows(desc.rounding);
    r->blocks = r->weights.depth / desc.block;
    r->block_bytes = rounded_block_bytes(&desc);
    plan->state = r;
    plan_work(plan, r);
    return create_kernels(plan, r, desc);
}

static bool suits_matrix_unit(const struct plan *plan, const struct rounded *r)
{
    enum { NIBBLES = 16 };
    const struct weight_format *format = &r->weights.format;

    return matrix_unit_of(&plan->kernels.target) && r->rows >= LEAST_MATRIX_ROWS &&
           format->chunk % MAX_BLOCK == 0 && format->zero >= INT8_MIN + NIBBLES &&
           format->zero <= INT8_MAX - NIBBLES;
}

static rvg_status plan_matrix_unit(struct plan *plan, struct rounded *r)
{
    if (primitive_desc_is_open(plan->desc)) {
        struct rounded *few;

        RVG_TRY(ALLOCATED(few = arena_copy(plan->kernels.arena, r, 1, sizeof *r)));
        RVG_TRY(plan_rounding(plan, few, ROUNDING_COARSE));
        r->on_rvv = few;
    }
    r->unit = matrix_unit_of(&plan->kernels.target);
    return plan_rounding(plan, r, ROUNDING_BYTES);
}

AT_LOAD static rvg_status prepare(struct plan *plan)
{
    enum rounding rounding;
    struct rounded *r;

    RVG_TRY(NEW(plan->kernels.arena, r, 1));
    RVG_TRY(scaled_product_plan(plan, &r->weights, &r->batches));
    r->rows = r->batches.count * r->batches.rows;
    RVG_TRY(choose_rounding(plan, r, &rounding));
    if (rounding == ROUNDING_COARSE && suits_matrix_unit(plan, r))
        return plan_matrix_unit(plan, r);
    if (rounding == ROUNDING_FINE && r->rows > MOST_FINE_ROWS) {
        RVG_TRY(scaled_matmul.prepare(plan));
        r->in_f32 = plan->state;
    }
    return plan_rounding(plan, r, rounding);
}

/* Running */

/* The rows of a region, counted from 0. Gaps between its batches do not keep them from sharing a
 * tile. */
struct rows {
    const struct region *region; /* null for the whole result */
    int64_t count, run;          /* so many at a time are neighbours in the result */
};

static struct rows rows_of(const struct job *job, const struct region *region)
{
    const struct memory_desc *result = primitive_destination(job->desc);
    struct rows rows = {region, 1, 1};
    int64_t pitch = 1;

    for (int axis = result->rank - 2; axis >= 0; pitch *= result->dims[axis--]) {
        rows.run *= rows.run == pitch ? range_size(region->axes[axis]) : 1;
        rows.count *= range_size(region->axes[axis]);
    }
    return rows;
}

static int64_t row_in_result(const struct job *job, const struct rows *rows, int64_t index)
{
    const struct memory_desc *result = primitive_destination(job->desc);
    int64_t row = 0, pitch = 1;

    if (!rows->region)
        return index;
    for (int axis = result->rank - 2; axis >= 0; pitch *= result->dims[axis--]) {
        struct range range = rows->region->axes[axis];

        row += (range.first + index % range_size(range)) * pitch;
        index /= range_size(range);
    }
    return row;
}

/* Lays some of the rows out in tiles, of which the last may be short. */
static void round_rows(const struct job *job, const struct rows *rows, struct range some, char *out)
{
    const struct rounded *r = job->state;

    for (int64_t top = some.first; top < some.end; top += r->tile_rows) {
        int64_t height = min_of(r->tile_rows, some.end - top);

        for (int64_t i = 0; i < height; i++) {
            int64_t offset = source_row_offset(&r->batches, row_in_result(job, rows, top + i));

            kernel_call(&r->round, &(struct round_args){
                                       r->blocks, job->args[MATMUL_SOURCE] + offset,
                                       out + (r->unit ? 0 : i * r->block_bytes),
                                       (r->unit ? r->tile_rows : height) * r->block_bytes, i});
        }
        out += rounded_bytes(r, height);
    }
}

/* Fills the buffer with a part's sums. All its rows read a panel while that is in cache. */
static void multiply_part(const struct job *job, struct tile part, const char *rounded,
                          int64_t stride)
{
    const struct rounded *r = job->state;
    int64_t tiles = part.rows / r->tile_rows, tiled = tiles * r->tile_rows;
    int64_t panels = tiles ? 1 : divide_up(part.columns, r->weights.panel);

    for (int64_t n = 0; n < part.columns; n += panels * r->weights.panel) {
        struct rounded_product_args args = {
            scaled_weights_at(&r->weights, job->args, part.column + n, 0, r->weights.chunks), tiles,
            rounded, job->scratch + n * F32_BYTES, stride};

        if (tiles)
            kernel_call(&r->multiply[r->tile_rows - 1], &args);
        if (tiled == part.rows)
            continue;
        args.tiles = panels;
        args.rounded += rounded_bytes(r, tiled);
        args.out += tiled * stride;
        kernel_call(&r->multiply[part.rows - tiled - 1], &args);
    }
}

/* Likewise. A few chunks of each panel are expanded, and stay in L1 for all rows. */
static void multiply_part_on_unit(const struct job *job, struct tile part, const char *rounded,
                                  int64_t stride)
{
    const struct rounded *r = job->state;
    int64_t blocks = r->weights.format.chunk / MAX_BLOCK;
    char *expanded = job->scratch + r->expanded_at;

    for (int64_t chunk = 0; chunk < r->weights.chunks; chunk += r->expanded_chunks) {
        int64_t chunks = min_of(r->expanded_chunks, r->weights.chunks - chunk);
        struct scaled_matrix_args args = {divide_up(part.rows, r->tile_rows),
                                          chunks * blocks,
                                          rounded + chunk * blocks * r->tile_rows * r->block_bytes,
                                          expanded,
                                          job->scratch,
                                          rounded_bytes(r, r->tile_rows),
                                          stride,
                                          chunk > 0};

        for (int64_t n = 0; n < part.columns; n += r->unit->panel) {
            kernel_call(&r->expand, &(struct weight_only_args){
                                        scaled_weights_at(&r->weights, job->args, part.column + n,
                                                          chunk, chunks),
                                        .out = (float *)expanded});
            args.out = job->scratch + n * F32_BYTES;
            kernel_call(r->multiply, &args);
        }
    }
}

/* Passes the buffer through the epilogue. */
static void store_part(const struct job *job, const struct rows *rows, struct tile part,
                       int64_t stride)
{
    const struct rounded *r = job->state;
    struct epilogue_call call = {job->args, part};

    for (int64_t done = 0; done < part.rows; done += call.tile.rows) {
        call.tile.row = row_in_result(job, rows, part.row + done);
        call.tile.rows = min_of(part.rows - done, rows->run - (part.row + done) % rows->run);
        epilogue_run_stream(&r->epilogue, &call, job->scratch + done * stride, stride);
    }
}

static void multiply_band(const struct job *job, const struct rows *rows, struct tile band,
                          const char *rounded)
{
    const struct rounded *r = job->state;
    int64_t width =
        min_of(BUFFER_SUMS / round_up(band.rows, r->unit ? r->tile_rows : 1), MOST_BUFFER_COLUMNS) &
        -r->weights.panel;
    struct tile part = band;

    for (int64_t end = band.column + band.columns; part.column < end; part.column += width) {
        part.columns = min_of(width, end - part.column);
        (r->unit ? multiply_part_on_unit : multiply_part)(job, part, rounded, width * F32_BYTES);
        store_part(job, rows, part, width * F32_BYTES);
    }
}

static void run(const struct job *job)
{
    const struct rounded *r = job->state;
    const struct rows all = {NULL, r->rows, r->rows};

    if (job->phase == PHASE_ROUND) {
        struct range some = {job->first * r->tile_rows, min_of(job->end * r->tile_rows, r->rows)};

        round_rows(job, &all, some, job->shared + rounded_bytes(r, some.first));
        return;
    }
    for (int64_t item = job->first, panels; item < job->end; item += panels) {
        int64_t row = item / r->panels * r->band_rows, column = item % r->panels * r->weights.panel;

        panels = min_of(job->end - item, r->panels - item % r->panels);
        multiply_band(job, &all,
                      (struct tile){row, column, min_of(r->band_rows, r->rows - row),
                                    min_of(panels * r->weights.panel, r->columns - column)},
                      job->shared + rounded_bytes(r, row));
    }
}

/* The first and last rows tell a region's from any other's. 0 if they are not all kept. */
static int64_t name_of(const struct job *job, const struct rows *rows)
{
    const struct rounded *r = job->state;

    if (rows->count > r->band_rows || r->rows > INT32_MAX)
        return 0;
    return row_in_result(job, rows, 0) * r->rows + row_in_result(job, rows, rows->count - 1) + 1;
}

static void multiply_region(const struct job *job, const struct region *region)
{
    const struct rounded *r = job->state;
    struct range columns = region->axes[primitive_destination(job->desc)->rank - 1];
    struct rows rows = rows_of(job, region);
    int64_t height = block_size(rows.count, r->band_rows, r->tile_rows), name = name_of(job, &rows);

    for (int64_t top = 0; top < rows.count; top += height) {
        struct tile band = {top, columns.first, min_of(height, rows.count - top),
                            range_size(columns)};

        if (!name || name != *job->shared_holds)
            round_rows(job, &rows, (struct range){top, top + band.rows}, job->shared);
        multiply_band(job, &rows, band, job->shared);
    }
    *job->shared_holds = name;
}

/* The method follows the extents and not the region, so the bits do not depend on the threads. */
static void run_region(const struct job *job, const struct region *region)
{
    const struct rounded *r = job->state;
    struct job other = *job;
    int64_t rows = 1;

    for (int axis = 0; axis < primitive_destination(job->desc)->rank - 1; axis++)
        rows *= job_dim(job, MATMUL_SOURCE, axis);
    if (r->in_f32 && rows > MOST_FINE_ROWS) {
        other.state = r->in_f32;
        scaled_matmul.run_region(&other, region);
        return;
    }
    other.state = r->on_rvv && rows < LEAST_MATRIX_ROWS ? r->on_rvv : r;
    multiply_region(&other, region);
}

const struct implementation rounded_matmul = {"rounded", prepare, run, run_region};
