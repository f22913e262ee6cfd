#include "backend_dnnl/sparse/pack.h"

#include <stdlib.h>
#include <string.h>

#include "backend_dnnl/memory/weights.h"
#include "base/rounding_mode.h"

static float weight_at(rvg_dtype dtype, const char *element)
{
    float weight;

    if (dtype == RVG_F32)
        memcpy(&weight, element, sizeof weight);
    else
        dtype_read_float(dtype, element, &weight);
    return weight;
}

rvg_status list_nonzeros(struct arena *arena, const struct view *matrix, int64_t most,
                         struct nonzeros *nonzeros)
{
    const struct memory_desc *memory = &matrix->memory;
    struct sparse_layout layout = sparse_layout_of(memory->dims[0], memory->dims[1]);
    int64_t bytes = dtype_bytes(memory->dtype);

    RVG_TRY(NEW(arena, nonzeros->items, most + layout.block_depth));
    for (int64_t first = 0; first < layout.depth; first += layout.block_depth)
        for (int32_t n = 0; n < layout.columns && (int64_t)nonzeros->count <= most; n++) {
            const char *column = view_address(matrix) + n * memory->strides[1] * bytes;
            int64_t end = min_of(first + layout.block_depth, layout.depth);

            for (int32_t k = (int32_t)first; k < end; k++) {
                float weight = weight_at(memory->dtype, column + k * memory->strides[0] * bytes);

                nonzeros->items[nonzeros->count] = (struct sparse_entry){k, n, weight};
                nonzeros->count += weight != 0;
            }
        }
    return RVG_OK;
}

/* A stable counting sort, by the column or by the row divided by `divisor`. */
static rvg_status sort_entries(struct arena *arena, struct nonzeros *list, bool by_column,
                               int32_t divisor, int64_t keys, struct sparse_entry **spare)
{
    struct sparse_entry *sorted = *spare;
    size_t *starts;

    RVG_TRY(NEW(arena, starts, keys + 1));
    FOR_EACH (const struct sparse_entry, entry, *list)
        starts[(by_column ? entry->column : entry->row / divisor) + 1]++;
    for (int64_t key = 0; key < keys; key++)
        starts[key + 1] += starts[key];
    FOR_EACH (const struct sparse_entry, entry, *list)
        sorted[starts[by_column ? entry->column : entry->row / divisor]++] = *entry;
    *spare = list->items;
    list->items = sorted;
    return RVG_OK;
}

/* Entries in one place are added up, and zeros are dropped. */
static void merge_entries(struct nonzeros *list)
{
    const struct sparse_entry *next = list->items, *end = next + list->count;
    int callers_rounding = round_to_nearest();

    for (list->count = 0; next < end;) {
        struct sparse_entry sum = *next++;

        for (; next < end && next->row == sum.row && next->column == sum.column; next++)
            sum.value += next->value;
        if (sum.value != 0)
            list->items[list->count++] = sum;
    }
    restore_rounding(callers_rounding);
}

rvg_status list_entries(struct arena *arena, const struct op *op, bool transposes,
                        struct nonzeros *nonzeros)
{
    const int64_t *dims = op->outputs[0]->desc.dims;
    struct sparse_layout layout = sparse_layout_of(dims[transposes], dims[!transposes]);
    struct sparse_entry *spare;

    nonzeros->count = sparse_entry_count(op);
    RVG_TRY(NEW(arena, nonzeros->items, nonzeros->count));
    RVG_TRY(NEW(arena, spare, nonzeros->count));
    RVG_TRY(sparse_read(op, nonzeros->items));
    if (transposes)
        FOR_EACH (struct sparse_entry, entry, *nonzeros)
            *entry = (struct sparse_entry){entry->column, entry->row, entry->value};
    RVG_TRY(sort_entries(arena, nonzeros, false, 1, layout.depth, &spare));
    RVG_TRY(sort_entries(arena, nonzeros, true, 1, layout.columns, &spare));
    RVG_TRY(
        sort_entries(arena, nonzeros, false, (int32_t)layout.block_depth, layout.blocks, &spare));
    merge_entries(nonzeros);
    return RVG_OK;
}

/* The weights of one column in one block. */
struct column {
    const struct sparse_entry *entries;
    int count, index;
};

struct packer {
    const struct sparse_layout *layout;
    const struct sparse_entry *next, *end;
    uint32_t *words; /* null while they are only counted */
    int64_t word_count;
};

static int fullest_first(const void *left, const void *right)
{
    const struct column *a = left, *b = right;

    return a->count != b->count ? b->count - a->count : a->index - b->index;
}

static int first_zero(const struct column *column, int64_t first_row)
{
    int line = 0;

    while (line < column->count && column->entries[line].row == first_row + line)
        line++;
    return line;
}

static void write_group(struct sparse_group *group, const struct column *columns, int64_t first_row)
{
    group->step_count = columns->count;
    for (int i = 0; i < SPARSE_GROUP; i++) {
        const struct sparse_entry padding = {(int32_t)first_row +
                                             first_zero(&columns[i], first_row)};

        group->columns[i] = (uint8_t)columns[i].index;
        for (int step = 0; step < columns->count; step++) {
            const struct sparse_entry *entry =
                step < columns[i].count ? &columns[i].entries[step] : &padding;

            group->steps[step].lines[i] = (uint8_t)(entry->row - first_row);
            group->steps[step].weights[i] = entry->value;
        }
    }
}

static bool is_in_segment(const struct packer *p, int64_t end_row, int64_t end_column)
{
    return p->next < p->end && p->next->row < end_row && p->next->column < end_column;
}

/* Columns are grouped by their counts, so that little is padding. */
static void pack_segment(struct packer *p, int64_t first_row, int64_t first_column)
{
    int64_t end_row = first_row + p->layout->block_depth, end_column = first_column + SPARSE_PANEL;
    struct column columns[SPARSE_PANEL];

    if (first_row > 0 && !is_in_segment(p, end_row, end_column))
        return;
    for (int i = 0; i < SPARSE_PANEL; i++) {
        columns[i] = (struct column){p->next, 0, i};
        for (; is_in_segment(p, end_row, first_column + i + 1); p->next++)
            columns[i].count++;
    }
    qsort(columns, SPARSE_PANEL, sizeof *columns, fullest_first);
    for (int i = 0; i < min_of(SPARSE_PANEL, p->layout->columns - first_column) &&
                    (columns[i].count || !first_row);
         i += SPARSE_GROUP) {
        size_t bytes = sizeof(struct sparse_group) + columns[i].count * sizeof(struct sparse_step);

        if (p->words)
            write_group((struct sparse_group *)(p->words + p->word_count), &columns[i], first_row);
        p->word_count += (int64_t)(bytes / sizeof *p->words);
    }
}

/* Returns the number of words. */
static int64_t pack_segments(struct packer p)
{
    int64_t segments = p.layout->blocks * p.layout->panels;

    p.word_count = segments + 1;
    for (int64_t i = 0; i <= segments; i++) {
        if (p.words)
            p.words[i] = (uint32_t)p.word_count;
        if (i < segments)
            pack_segment(&p, i / p.layout->panels * p.layout->block_depth,
                         i % p.layout->panels * SPARSE_PANEL);
    }
    return p.word_count + SPARSE_OVERREAD_WORDS;
}

rvg_status pack_nonzeros(struct lowering *l, const struct sparse_layout *layout,
                         const struct nonzeros *nonzeros, struct view *packed)
{
    struct packer packer = {layout, nonzeros->items, nonzeros->items + nonzeros->count};
    int64_t word_count = pack_segments(packer);
    struct memory_desc memory = memory_dense(RVG_S32, 1, &word_count, NULL);

    if (word_count > UINT32_MAX)
        return RVG_FAIL(RVG_UNSUPPORTED, "its sparse weights are past the limit of 16 GiB");
    RVG_TRY(new_constant(l, &memory, packed));
    packer.words = memset(view_address(packed), 0, packed->buffer->bytes);
    pack_segments(packer);
    return RVG_OK;
}
