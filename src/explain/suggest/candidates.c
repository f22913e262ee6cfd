/* A rule's pattern is a tree of ops that grows backwards from the last main op of the two
 * partitions. `absorb` takes the feeders before it, and `post_and_views` the ops after it. */
#include "explain/suggest/candidates.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_OPS = 64, MOST_WORDS_IN_NAME = 3 };

/* The two partitions at the ends of an edge, and those that write the parts of a Concat there. */
struct pair {
    struct arena *arena;
    const struct kind_set *feeders;
    const struct tensor *passed; /* on the edge */
    int count;
    const struct op *ops[MOST_OPS]; /* each partition's in topological order */
    bool is_needed[MOST_OPS];       /* it is a main op, or lies after one or after the edge */
    bool is_written[MOST_OPS];
    bool asks_for_size;
    const char *passed_stage; /* the stage that makes `passed`, once it is written */
};

/* -1 for an op of neither partition. */
static int place_of(const struct pair *pair, const struct op *op)
{
    int place = pair->count - 1;

    while (place >= 0 && pair->ops[place] != op)
        place--;
    return place;
}

static bool is_main(const struct pair *pair, const struct op *op)
{
    return !kind_set_has(pair->feeders, op->kind);
}

/* False if there is no room. */
static bool add_ops(struct pair *pair, const struct partitioning *state, size_t partition)
{
    rvg_ids ids = state->partitions.items[partition].live_ops;

    if (pair->count + ids.count > MOST_OPS)
        return false;
    FOR_EACH (const rvg_id, id, ids) {
        const struct op *op = state->graph->ops.items[*id];
        bool is_needed = is_main(pair, op) || op == pair->passed->producer;

        for (size_t i = 0; i < op->input_count && !is_needed; i++) {
            int producer = place_of(pair, op->inputs[i]->producer);

            is_needed = producer >= 0 && pair->is_needed[producer];
        }
        pair->is_needed[pair->count] = is_needed;
        pair->ops[pair->count++] = op;
    }
    return true;
}

/* Each part of a concatenation is stored in its place by its own producer, so the whole stays in
 * cache only if those join the loop too. */
static void add_writers_of_parts(struct pair *pair, const struct outcome *outcome, size_t from)
{
    const struct partitioning *state = &outcome_partitions(outcome)->state;

    FOR_EACH (const rvg_id, id, state->partitions.items[from].live_ops) {
        const struct op *op = state->graph->ops.items[*id];

        for (size_t i = 0; op->kind == OP_Concat && i < op->input_count; i++) {
            const struct op *writer = op->inputs[i]->producer;

            if (writer && op->inputs[i]->reader_count == 1 &&
                outcome->partition_of[writer->id] != from && place_of(pair, writer) < 0)
                add_ops(pair, state, outcome->partition_of[writer->id]);
        }
    }
}

/* The last op that is a main one or reads the edge's tensor. -1 if other partitions read that too,
 * since it then goes to memory in any case. */
static int find_root(const struct pair *pair)
{
    int root = -1;

    FOR_EACH_READER (reader, pair->passed) {
        int place = place_of(pair, reader->op);

        if (place < 0)
            return -1;
        root = place > root ? place : root;
    }
    for (int place = root + 1; place < pair->count; place++)
        root = is_main(pair, pair->ops[place]) ? place : root;
    return root;
}

/* The input that the latest needed op makes, of those that are not written yet; else -1. */
static int next_input(const struct pair *pair, const struct op *op)
{
    int latest = -1, slot = -1;

    for (size_t i = 0; i < op->input_count && i < MOST_OPS; i++) {
        int place = place_of(pair, op->inputs[i]->producer);

        if (place > latest && pair->is_needed[place] && !pair->is_written[place]) {
            latest = place;
            slot = (int)i;
        }
    }
    return slot;
}

/* Such as "Concat(_, ., MaxPool)". Inputs after the last that is given are left out. */
static const char *call_text(struct arena *arena, const struct op *op, const char *const *inputs)
{
    const char *text = op_kind_name(op);
    int count = MOST_OPS;

    while (!inputs[count - 1])
        count--;
    for (int i = 0; i < count && text; i++)
        text = arena_printf(arena, "%s%s%s%s", text, i ? ", " : "(", inputs[i] ? inputs[i] : "_",
                            i == count - 1 ? ")" : "");
    return text;
}

/* One input becomes the stage before the op, and any others its arguments. */
static rvg_status write_tree(struct pair *pair, const struct op *op, const char **text)
{
    const char *inputs[MOST_OPS] = {0}, *before = NULL, *stage = op_kind_name(op);
    bool is_call = false;

    pair->is_written[place_of(pair, op)] = true;
    for (int slot; (slot = next_input(pair, op)) >= 0;) {
        is_call = before != NULL;
        inputs[slot] = ".";
        RVG_TRY(write_tree(pair, op->inputs[slot]->producer, is_call ? &inputs[slot] : &before));
    }
    if (is_call)
        RVG_TRY(ALLOCATED(stage = call_text(pair->arena, op, inputs)));
    if (op == pair->passed->producer) {
        pair->passed_stage = stage;
        stage = pair->asks_for_size ? "passed" : stage;
    }
    return ALLOCATED(*text = before ? arena_printf(pair->arena, "%s -> %s", before, stage) : stage);
}

/* Such as "matmul_softmax". */
static const char *name_of(const struct pair *pair, int root)
{
    const char *name = "";

    for (int place = 0, words = 0; name && place <= root && words < MOST_WORDS_IN_NAME; place++)
        if (place == root || is_main(pair, pair->ops[place])) {
            char *longer = arena_printf(pair->arena, "%s%s%s", name, words++ ? "_" : "",
                                        op_kind_name(pair->ops[place]));

            for (char *letter = longer; letter && *letter; letter++)
                *letter = (char)(*letter >= 'A' && *letter <= 'Z' ? *letter - 'A' + 'a' : *letter);
            name = longer;
        }
    return name;
}

static rvg_status add_candidate(struct pair pair, int root, struct candidates *candidates)
{
    struct candidate candidate = {.bytes = rvg_desc_bytes(&pair.passed->desc)};
    const char *pattern;

    RVG_TRY(write_tree(&pair, pair.ops[root], &pattern));
    if (!pair.passed_stage)
        return RVG_OK;
    RVG_TRY(ALLOCATED(candidate.name = name_of(&pair, root)));
    RVG_TRY(ALLOCATED(
        candidate.keys = arena_printf(
            pair.arena, "    fuse: %s -> post_and_views\n    absorb: feeders\n", pattern)));
    if (pair.asks_for_size)
        RVG_TRY(ALLOCATED(
            candidate.keys = arena_printf(
                pair.arena,
                "    let:\n      passed: %s\n%s    where: [passed.elements == %" PRId64 "]\n",
                pair.passed_stage, candidate.keys, rvg_desc_elements(&pair.passed->desc))));
    return PUSH(pair.arena, *candidates, candidate);
}

static rvg_status add_edge(struct pair pair, const struct outcome *outcome,
                           const rvg_edge_info *edge, struct candidates *candidates)
{
    const struct partitioning *state = &outcome_partitions(outcome)->state;

    pair.passed = state->graph->tensors.items[edge->tensor];
    add_writers_of_parts(&pair, outcome, edge->from);
    if (!add_ops(&pair, state, edge->from) || !add_ops(&pair, state, edge->to))
        return RVG_OK;
    int root = find_root(&pair);

    if (root < 0)
        return RVG_OK;
    RVG_TRY(add_candidate(pair, root, candidates));
    pair.asks_for_size = true;
    return add_candidate(pair, root, candidates);
}

static int compare_keys(const void *left, const void *right)
{
    return strcmp(((const struct candidate *)left)->keys, ((const struct candidate *)right)->keys);
}

/* Among equals, "fuse" comes before "let", and so the rule for any size goes first. */
static int compare_bytes(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;

    return a->bytes == b->bytes ? compare_keys(a, b) : a->bytes < b->bytes ? 1 : -1;
}

static void merge_and_rank(struct candidates *candidates)
{
    struct candidate *items = candidates->items, *last = items;

    qsort(items, candidates->count, sizeof *items, compare_keys);
    for (size_t i = 1; i < candidates->count; i++)
        if (compare_keys(last, &items[i]) == 0)
            last->bytes += items[i].bytes;
        else
            *++last = items[i];
    candidates->count = last + 1 - items;
    qsort(items, candidates->count, sizeof *items, compare_bytes);
}

rvg_status list_candidates(struct arena *arena, const struct outcome *outcome,
                           const struct kind_set *feeders, struct candidates *candidates)
{
    *candidates = (struct candidates){0};
    FOR_EACH (const rvg_edge_info, edge, outcome_partitions(outcome)->state.edges)
        RVG_TRY(add_edge((struct pair){arena, feeders}, outcome, edge, candidates));
    if (candidates->count)
        merge_and_rank(candidates);
    return RVG_OK;
}
