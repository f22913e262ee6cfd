/* A group's programs, which between them serve the shapes that it has lately been given. */
#include <string.h>

#include "common/lock.h"
#include "onnxruntime/group.h"

bool has_fixed_shapes(const rvg_model *model)
{
    bool fixed = true;

    for (size_t i = 0; i < rvg_model_input_count(model); i++)
        fixed &= rvg_desc_elements(rvg_model_input_desc(model, i)) != RVG_UNKNOWN &&
                 !rvg_model_input_decides_shapes(model, i);
    return fixed;
}

bool same_type_and_shape(const rvg_tensor_desc *a, const rvg_tensor_desc *b)
{
    return a->dtype == b->dtype && a->rank == b->rank &&
           memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

rvg_status occasion_create(struct arena *arena, const struct group *group, const rvg_model *model,
                           struct occasion *occasion)
{
    *occasion = (struct occasion){0};
    RVG_TRY(NEW(arena, occasion->inputs, group->input_count));
    RVG_TRY(NEW(arena, occasion->descs, group->input_count));
    RVG_TRY(NEW(arena, occasion->data, group->input_count));
    for (size_t i = 0; model && i < group->input_count; i++)
        occasion->inputs[i].desc = occasion->descs[i] = *rvg_model_input_desc(model, i);
    return RVG_OK;
}

bool same_pairs(struct pairs a, struct pairs b)
{
    return a.count == b.count &&
           (!a.count || memcmp(a.items, b.items, a.count * sizeof *a.items) == 0);
}

static bool takes_shapes(const struct variant *variant, const struct occasion *occasion,
                         size_t count)
{
    int64_t extents[RVG_MAX_NAMED_DIMS];

    for (size_t i = 0; i < count; i++)
        if ((variant->needs_same_value[i] || !variant->program) &&
            !same_type_and_shape(&variant->occasion.descs[i], &occasion->descs[i]))
            return false;
    return !variant->program || rvg_program_read_extents(variant->program, occasion->descs,
                                                         occasion->data, extents) == RVG_OK;
}

/* For a variant that takes the occasion's shapes. */
static bool needs_other_value(const struct variant *variant, const struct occasion *occasion,
                              size_t input)
{
    size_t bytes = variant->needs_same_value[input] ? rvg_desc_bytes(&occasion->descs[input]) : 0;

    return bytes && memcmp(variant->occasion.data[input], occasion->data[input], bytes) != 0;
}

static bool serves(const struct variant *variant, const struct occasion *occasion, size_t count)
{
    bool is_served = takes_shapes(variant, occasion, count);

    for (size_t i = 0; is_served && i < count; i++)
        is_served = !needs_other_value(variant, occasion, i);
    return is_served;
}

static bool is_open_value(const rvg_model *model, size_t input, const rvg_program *program)
{
    const char *name = rvg_model_dim_name(model, rvg_model_input_value_dim(model, input));
    const rvg_dim_info *dim;

    for (size_t i = 0; name && program && (dim = rvg_dims_get(rvg_program_query(program)->dims, i));
         i++)
        if (strcmp(dim->name, name) == 0)
            return true;
    return false;
}

static rvg_status keep_occasion(const struct group *group, const rvg_model *model,
                                const struct occasion *occasion, struct variant *variant)
{
    struct occasion *kept = &variant->occasion;
    struct arena *arena = &variant->arena;

    RVG_TRY(occasion_create(arena, group, NULL, kept));
    for (size_t i = 0; i < group->input_count; i++) {
        kept->inputs[i].desc = kept->descs[i] = occasion->descs[i];
        if (rvg_model_input_decides_shapes(model, i))
            RVG_TRY(ALLOCATED(kept->data[i] = kept->inputs[i].data =
                                  arena_copy(arena, occasion->inputs[i].data,
                                             rvg_desc_bytes(&kept->descs[i]), 1)));
    }
    FOR_EACH (const rvg_in_place_pair, state, occasion->states)
        RVG_TRY(PUSH(arena, kept->states, *state));
    return RVG_OK;
}

void variant_release(struct variant *variant)
{
    if (variant && --variant->references == 0) {
        rvg_program_destroy(variant->program);
        arena_free(&variant->arena);
    }
}

static bool is_float(const rvg_tensor_desc *desc)
{
    return desc->dtype == RVG_F32 || desc->dtype == RVG_F16 || desc->dtype == RVG_BF16;
}

/* Marks the inputs whose values alone keep a variant from serving, but for flags, which have few.
 */
static void find_new_values(const struct group *group, const struct occasion *occasion,
                            bool *is_new)
{
    lock_shared();
    for (size_t place = 0; place < MAX_VARIANTS && group->variants[place]; place++)
        if (takes_shapes(group->variants[place], occasion, group->input_count))
            for (size_t i = 0; i < group->input_count; i++)
                is_new[i] |= needs_other_value(group->variants[place], occasion, i) &&
                             (occasion->descs[i].dtype != RVG_BOOLEAN ||
                              rvg_desc_elements(&occasion->descs[i]) > 1);
    unlock_shared();
}

/* A few numbers that decide a shape or a branch may be data all the same. Floats that change are.
 * Integers may be sizes that come again, so they are once they outnumber the variants. After a
 * refusal, the next try waits for twice as many. */
static bool values_are_data(struct group *group, const struct occasion *occasion,
                            const bool *is_new)
{
    size_t weight = 0;

    for (size_t i = 0; i < group->input_count; i++)
        if (is_new[i])
            weight = max_of(weight, is_float(&occasion->descs[i]) ? MAX_VARIANTS : 1);
    size_t misses = group->value_misses += weight;

    return weight && misses >= MAX_VARIANTS && misses >= 2 * group->refused_misses;
}

static rvg_status fill(struct group *group, const rvg_model *model, const struct occasion *occasion,
                       struct variant *variant)
{
    bool *is_new;

    RVG_TRY(keep_occasion(group, model, occasion, variant));
    RVG_TRY(NEW(&variant->arena, variant->needs_same_value, group->input_count));
    RVG_TRY(NEW(&variant->arena, is_new, group->input_count));
    find_new_values(group, occasion, is_new);
    if (values_are_data(group, occasion, is_new)) {
        RVG_TRY(
            compile_for_any_values(group, model, &variant->occasion, is_new, &variant->program));
        if (!variant->program)
            group->refused_misses = group->value_misses;
    }
    bool reads_new_values = variant->program != NULL;

    if (!reads_new_values)
        RVG_TRY(compile_for(group, model, &variant->occasion, &variant->program));
    for (size_t i = 0; i < group->input_count; i++)
        variant->needs_same_value[i] = rvg_model_input_decides_shapes(model, i) &&
                                       !(reads_new_values && is_new[i]) &&
                                       !is_open_value(model, i, variant->program);
    return RVG_OK;
}

static rvg_status create(struct group *group, const struct source *source,
                         const struct occasion *occasion, struct variant **variant)
{
    struct arena arena = {0};

    RVG_TRY(NEW(&arena, *variant, 1));
    **variant = (struct variant){arena, 1, source->is_overridden};
    rvg_status status = fill(group, source->model, occasion, *variant);

    if (status != RVG_OK)
        variant_release(*variant);
    return status;
}

/* Writes over the variant at `place`, and takes a reference to the new first one. */
static void put_first(struct group *group, struct variant *variant, size_t place)
{
    memmove(group->variants + 1, group->variants, place * sizeof *group->variants);
    group->variants[0] = variant;
    variant->references++;
}

static struct variant *find(struct group *group, const struct source *source,
                            const struct occasion *occasion, enum states_wanted wanted)
{
    for (size_t place = 0; place < MAX_VARIANTS && group->variants[place]; place++) {
        struct variant *variant = group->variants[place];

        if (variant->is_overridden == source->is_overridden &&
            (wanted == ANY_STATES || same_pairs(variant->occasion.states, occasion->states)) &&
            serves(variant, occasion, group->input_count)) {
            put_first(group, variant, place);
            return variant;
        }
    }
    return NULL;
}

/* One with the model's constants goes if the session has others, and so does one whose own shapes
 * the new one takes too. */
static bool replaces(const struct group *group, const struct variant *variant,
                     const struct variant *old)
{
    return old->is_overridden != variant->is_overridden ||
           (same_pairs(old->occasion.states, variant->occasion.states) &&
            serves(variant, &old->occasion, group->input_count));
}

/* Lists the variants that it replaces. If there are none, the least recently used may make room. */
static void insert(struct group *group, struct variant *variant, struct variant **dropped)
{
    size_t kept = 0;

    for (size_t place = 0; place < MAX_VARIANTS && group->variants[place]; place++) {
        struct variant *old = group->variants[place];

        group->variants[place] = NULL;
        if (kept == MAX_VARIANTS - 1 || replaces(group, variant, old))
            *dropped++ = old;
        else
            group->variants[kept++] = old;
    }
    put_first(group, variant, kept);
}

static rvg_status add(struct group *group, const struct source *source,
                      const struct occasion *occasion, struct variant **variant)
{
    struct variant *made, *dropped[MAX_VARIANTS] = {0};

    RVG_TRY(create(group, source, occasion, &made));
    lock_shared();
    *variant = find(group, source, occasion, THESE_STATES);
    if (*variant)
        dropped[0] = made;
    else
        insert(group, *variant = made, dropped);
    unlock_shared();
    for (size_t i = 0; i < MAX_VARIANTS; i++)
        variant_release(dropped[i]);
    return RVG_OK;
}

void variants_forget(struct group *group)
{
    struct variant *dropped[MAX_VARIANTS];

    lock_shared();
    memcpy(dropped, group->variants, sizeof dropped);
    memset(group->variants, 0, sizeof dropped);
    unlock_shared();
    for (size_t i = 0; i < MAX_VARIANTS; i++)
        variant_release(dropped[i]);
}

/* No thread waits for another's compilation. Of two that compile the same shapes, the first wins.
 */
rvg_status variant_take(struct group *group, const struct source *source,
                        const struct occasion *occasion, enum states_wanted wanted,
                        struct variant **variant)
{
    struct occasion guessed = *occasion;
    struct variant *latest = NULL;

    lock_shared();
    *variant = find(group, source, occasion, wanted);
    if (!*variant && wanted == ANY_STATES && (latest = group->variants[0])) {
        latest->references++;
        guessed.states = latest->occasion.states;
    }
    unlock_shared();
    rvg_status status = *variant ? RVG_OK : add(group, source, &guessed, variant);

    variant_release(latest);
    return status;
}
