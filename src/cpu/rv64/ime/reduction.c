/* A tile's reduction. The sums leave room for only one step's operands, so each pair of registers
 * is loaded for the next step as soon as this one is done with it. That also spaces the loads
 * evenly: a full tile issues 12 products and 4 loads in 16 cycles.
 *
 * A sliding product takes any four neighbouring rows of a pair. Three neighbouring taps then need
 * three loads of A, where they would need six. */
#include "cpu/rv64/ime/generator.h"

enum { PAIRS = 2, SLIDING_TAPS = 3 };

/* What A's two pairs of registers hold in a step. */
struct a_form {
    int split;           /* the first block of rows that the second pair serves */
    int first[PAIRS];    /* each pair's first row, counted from the tap's */
    bool is_kept[PAIRS]; /* from the step before */
};

static const struct a_form plain = {2, {0, 8}};
static const struct a_form sliding[SLIDING_TAPS] = {
    {2, {0, 5}}, {1, {-1, 4}, {true, true}}, {1, {-2, 4}, {true, false}}};

struct hint {
    int base;
    int64_t offset;
};

struct reduction {
    struct ime_generator *g;
    int a, a_at[PAIRS], b_at[PAIRS]; /* the plane, and where each pair is loaded from next */
    int plane_stride, ahead;         /* the latter is the plane that is prefetched */
    VEC(struct hint) hints;          /* to be spread over a plane's steps */
    int64_t emitted;
    struct hint far; /* where `far_at[turn]` points */
    int far_at[2], turn;
};

static bool follows(const struct ime_generator *g, int64_t tap)
{
    return tap > 0 && tap < g->desc->taps &&
           g->tap_offsets[tap] == g->tap_offsets[tap - 1] + IME_DEPTH;
}

static const struct a_form *form_of(const struct ime_generator *g, int64_t tap)
{
    int64_t place = 0;

    while (follows(g, tap - place))
        place++;
    place %= SLIDING_TAPS;
    bool slides = g->down == IME_DOWN && follows(g, tap - place + 1) && follows(g, tap - place + 2);

    return slides ? &sliding[place] : &plain;
}

static int pairs_in(int registers)
{
    return (registers + 1) / 2;
}

/* A full tile loads B's second pair in the step that reads it, since A's loads end the one before.
 */
static bool is_loaded_late(const struct ime_generator *g, int b_pair)
{
    return b_pair == 1 && g->down == IME_DOWN && g->across > 2;
}

static void emit_load(struct assembler *as, int first, int registers, int address)
{
    EMIT(as, registers > 1 ? RV_VL2RE8_V : RV_VL1RE8_V, first, address);
}

static bool loads_a(const struct ime_generator *g, int64_t tap, int pair)
{
    return pair < pairs_in(g->down) && !form_of(g, tap)->is_kept[pair];
}

static void emit_a_address(const struct reduction *r, int64_t tap, int pair)
{
    asm_add_immediate(&r->g->as, r->a_at[pair], r->a,
                      r->g->tap_offsets[tap] + form_of(r->g, tap)->first[pair] * IME_DEPTH);
}

static void emit_a_load(const struct reduction *r, int64_t tap, int pair)
{
    emit_load(&r->g->as, IME_A + 2 * pair, form_of(r->g, tap) == &plain ? r->g->down - 2 * pair : 2,
              r->a_at[pair]);
}

static void emit_b_load(const struct reduction *r, int pair)
{
    emit_load(&r->g->as, IME_B + 2 * pair, r->g->across - 2 * pair, r->b_at[pair]);
}

static void add_hint(struct reduction *r, int base, int64_t offset)
{
    FOR_EACH (const struct hint, hint, r->hints)
        if (hint->base == base && hint->offset == offset)
            return;
    asm_check(&r->g->as, PUSH(&r->g->as.arena, r->hints, (struct hint){base, offset}));
}

/* For the lines that a tile reads from one plane. Taps often share them. */
static void add_plane_hints(struct reduction *r, int base, int64_t plane)
{
    const struct ime_generator *g = r->g;
    int64_t first = 0, next = 0;

    for (int64_t tap = 0; tap < g->desc->taps; tap++) {
        int64_t start = g->tap_offsets[tap] & -IME_BYTES;

        if (start < first || start > next)
            first = next = start;
        for (; next < g->tap_offsets[tap] + g->down * IME_BLOCK * IME_DEPTH + IME_BYTES;
             next += IME_LINE_BYTES)
            add_hint(r, base, plane + next);
    }
}

/* Hints that lie far from their base share a register that points near them. Two take turns. */
static void emit_hint(struct reduction *r, struct hint hint)
{
    int64_t near = (int64_t)((uint64_t)hint.offset << 52) >> 52, far = hint.offset - near;

    if (far && (r->far.base != hint.base || r->far.offset != far)) {
        r->far = (struct hint){hint.base, far};
        r->turn ^= 1;
        asm_load_immediate(&r->g->as, r->far_at[r->turn], far);
        EMIT(&r->g->as, RV_ADD, r->far_at[r->turn], r->far_at[r->turn], hint.base);
    }
    asm_prefetch(&r->g->as, far ? r->far_at[r->turn] : hint.base, near, false);
}

/* The first of three sliding steps follows three loads, for which a hint would wait. */
static void emit_hints(struct reduction *r, int64_t tap)
{
    int64_t due = divide_up((tap + 1) * (int64_t)r->hints.count, r->g->desc->taps);

    while (r->hints.items && form_of(r->g, tap) != sliding && r->emitted < due)
        emit_hint(r, r->hints.items[r->emitted++]);
}

/* Each product hides one scalar instruction, so these are spread over a step's first ones. */
static void emit_addressing(struct reduction *r, int64_t next, int part)
{
    struct ime_generator *g = r->g;
    int pair = part % PAIRS;

    if (part == 0 && next == 0)
        EMIT(&g->as, RV_ADD, r->a, r->a, r->plane_stride);
    if (part < PAIRS && pair < pairs_in(g->across) && !is_loaded_late(g, pair))
        EMIT(&g->as, RV_ADDI, r->b_at[pair], r->b_at[pair], g->across * IME_BYTES);
    if (part < PAIRS || !loads_a(g, next, pair))
        return;
    if (pair == 1 && loads_a(g, next, 0))
        EMIT(&g->as, RV_ADDI, r->a_at[1], r->a_at[0], form_of(g, next)->first[1] * IME_DEPTH);
    else
        emit_a_address(r, next, pair);
}

struct step {
    int64_t tap, next;
    bool has_next;
    int addressed; /* the parts of that which are done */
};

static void emit_products(struct reduction *r, struct step *step, int a_pair, int b_pair)
{
    struct ime_generator *g = r->g;
    const struct gemm_types *types = &g->desc->types;
    const struct a_form *form = form_of(g, step->tap);

    for (int i = a_pair ? form->split : 0; i < g->down && (a_pair || i < form->split); i++)
        for (int j = 2 * b_pair; j < min_of(2 * b_pair + 2, g->across); j++) {
            int row = i * IME_BLOCK - form->first[a_pair];

            EMIT(&g->as,
                 rv_matrix_product(!types->a_is_unsigned, !types->b_is_unsigned, row % IME_BLOCK),
                 ime_sums(i, j), IME_A + 2 * a_pair + row / IME_BLOCK, IME_B + j);
            if (b_pair == 0 && i == 0 && j == 1 && is_loaded_late(g, 1)) {
                emit_b_load(r, 1);
                EMIT(&g->as, RV_ADDI, r->b_at[1], r->b_at[1], g->across * IME_BYTES);
            }
            if (step->has_next && step->addressed < 2 * PAIRS)
                emit_addressing(r, step->next, step->addressed++);
        }
}

static void finish_addressing(struct reduction *r, struct step *step)
{
    while (step->addressed < 2 * PAIRS)
        emit_addressing(r, step->next, step->addressed++);
}

/* The products of one pair of B. After the last of those, the pair of A that is loaded again goes
 * first. A hint waits until the loads before it are done, which they are after the first products.
 */
static void emit_b_pair(struct reduction *r, struct step *step, int b_pair)
{
    struct ime_generator *g = r->g;
    bool is_last = b_pair == pairs_in(g->across) - 1;
    int leader = is_last && !loads_a(g, step->next, 0) && loads_a(g, step->next, 1);

    for (int turn = 0; turn < PAIRS; turn++) {
        emit_products(r, step, turn ^ leader, b_pair);
        if (b_pair == 0 && turn == !is_last)
            emit_hints(r, step->tap);
        if (step->has_next && (is_last || turn > 0))
            finish_addressing(r, step);
        if (step->has_next && is_last && loads_a(g, step->next, turn ^ leader))
            emit_a_load(r, step->next, turn ^ leader);
    }
    if (r->ahead && is_last && step->next == 0)
        EMIT(&g->as, RV_ADD, r->ahead, r->ahead, r->plane_stride);
    if (step->has_next && !is_loaded_late(g, b_pair))
        emit_b_load(r, b_pair);
}

static void emit_step(struct reduction *r, int64_t tap, bool has_next)
{
    struct step step = {tap, (tap + 1) % r->g->desc->taps, has_next};

    for (int pair = 0; pair < pairs_in(r->g->across); pair++)
        emit_b_pair(r, &step, pair);
}

static void emit_inner_planes(struct reduction *r)
{
    struct ime_generator *g = r->g;
    struct assembler *as = &g->as;
    struct label done = asm_label(as);
    int last = asm_take_x(as);

    EMIT(as, RV_ADD, last, g->a, g->last_plane);
    asm_branch(as, RV_BEQ, r->a, last, done);
    if (g->desc->planes_ahead) {
        asm_add_immediate(as, r->ahead = asm_take_x(as), r->a,
                          g->desc->planes_ahead * g->desc->plane_stride);
        add_plane_hints(r, r->ahead, 0);
    }
    struct label top = asm_label_here(as);

    for (int64_t tap = 0; tap < g->desc->taps; tap++)
        emit_step(r, tap, true);
    asm_branch(as, RV_BNE, r->a, last, top);
    asm_bind(as, done);
    asm_release(as, last);
    r->ahead = 0;
}

static int take_next_tile(struct ime_generator *g)
{
    struct assembler *as = &g->as;
    struct label found = asm_label(as);
    int next = asm_take_x(as);

    EMIT(as, RV_ADDI, next, g->a, g->down * IME_BLOCK * IME_DEPTH);
    EMIT(as, RV_ADDI, g->spare, g->blocks, -g->down);
    asm_branch(as, RV_BNE, g->spare, ZERO, found);
    EMIT(as, RV_LD, next, offsetof(struct matrix_args, next_a), A0);
    asm_bind(as, found);
    return next;
}

/* It reads nothing past its own steps, and fetches what the next tile begins with. */
static void emit_last_plane(struct reduction *r)
{
    struct ime_generator *g = r->g;
    int64_t sums_bytes = g->desc->is_cut && g->desc->taps > 1 ? g->down * IME_ROW_BYTES : 0;

    int next_tile = g->desc->planes_ahead ? take_next_tile(g) : 0;

    r->hints.count = r->emitted = r->far.base = 0;
    for (int64_t plane = 0; plane < g->desc->planes_ahead; plane++)
        add_plane_hints(r, next_tile, plane * g->desc->plane_stride);
    for (int64_t at = 0; at < sums_bytes; at += IME_LINE_BYTES)
        add_hint(r, g->sums, sums_bytes + at);
    for (int64_t tap = 0; tap < g->desc->taps; tap++)
        emit_step(r, tap, tap + 1 < g->desc->taps);
}

void ime_emit_first_a(struct ime_generator *g, int pair)
{
    const struct reduction r = {g, g->a, {g->spare, g->spare}};

    if (!loads_a(g, 0, pair))
        return;
    emit_a_address(&r, 0, pair);
    emit_a_load(&r, 0, pair);
}

void ime_emit_first_b(struct ime_generator *g, int pair)
{
    if (pair >= pairs_in(g->across) || is_loaded_late(g, pair))
        return;
    EMIT(&g->as, RV_ADDI, g->spare, g->b, 2 * pair * IME_BYTES);
    emit_b_load(&(struct reduction){g, .b_at = {g->spare, g->spare}}, pair);
}

void ime_emit_reduction(struct ime_generator *g)
{
    struct assembler *as = &g->as;
    uint64_t free_registers = as->free;
    struct reduction r = {g,
                          asm_take_x(as),
                          {asm_take_x(as), asm_take_x(as)},
                          {asm_take_x(as), asm_take_x(as)},
                          asm_take_x(as)};

    r.far_at[0] = g->spare;
    r.far_at[1] = asm_take_x(as);
    asm_move(as, r.a, g->a);
    for (int pair = 0; pair < PAIRS; pair++)
        asm_add_immediate(as, r.b_at[pair], g->b, 2 * pair * IME_BYTES);
    asm_load_immediate(as, r.plane_stride, g->desc->plane_stride);
    emit_inner_planes(&r);
    emit_last_plane(&r);
    as->free = free_registers;
}
