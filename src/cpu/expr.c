#include "cpu/expr.h"

#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "base/runtime_size.h"
#include "base/util.h"

#define AS_ROW(OP, inputs, types) [EXPR_##OP] = {#OP, inputs, types},
static const struct {
    char name[16];
    int inputs;
    unsigned types;
} ops[] = {EXPR_OPS(AS_ROW)};

int expr_input_count(enum expr_op op)
{
    return ops[op].inputs;
}

enum expr_type expr_type_for(rvg_dtype dtype)
{
    if (!rvg_dtype_bits(dtype))
        return TYPE_COUNT;
    if (dtype_is_float(dtype))
        return TYPE_F32;
    if (dtype == RVG_BOOLEAN)
        return TYPE_MASK;
    return dtype == RVG_S64 ? TYPE_S64 : TYPE_S32;
}

OUT_OF_LINE float expr_fold_identity(enum expr_op op)
{
    switch (op) {
    case EXPR_ADD: return 0;
    case EXPR_MUL: return 1;
    case EXPR_MAX:
    case EXPR_MAX_NUMBER: return -INFINITY;
    default: return INFINITY;
    }
}

enum expr_type expr_type_of(const struct expr *e, expr_id id)
{
    return e->status == RVG_OK ? e->nodes.items[id].type : TYPE_F32;
}

expr_id expr_fail(struct expr *e, rvg_status status)
{
    if (e->status == RVG_OK)
        e->status = status;
    return 0;
}

static bool same_node(const struct expr_node *a, const struct expr_node *b)
{
    return a->op == b->op && a->immediate == b->immediate && a->type == b->type &&
           a->port == b->port && a->fold == b->fold &&
           memcmp(a->inputs, b->inputs, sizeof a->inputs) == 0;
}

expr_id expr_add_node(struct expr *e, struct expr_node node)
{
    if (e->status != RVG_OK)
        return 0;

    /* A twin cannot come before its inputs. */
    size_t first = max_of(node.inputs[0], max_of(node.inputs[1], node.inputs[2]));

    for (size_t id = first; id < e->nodes.count; id++)
        if (same_node(&e->nodes.items[id], &node))
            return (expr_id)id;
    e->status = PUSH(e->arena, e->nodes, node);
    return e->status == RVG_OK ? (expr_id)e->nodes.count - 1 : 0;
}

/* Adds a node whose inputs must suit its op. */
static expr_id checked(struct expr *e, struct expr_node node)
{
    if (e->status != RVG_OK)
        return 0;

    int count = ops[node.op].inputs;
    enum expr_type type = expr_type_of(e, node.inputs[count - 1]);
    bool fits = ops[node.op].types >> type & 1;

    for (int i = 0; i < count; i++)
        fits &= expr_type_of(e, node.inputs[i]) ==
                (node.op == EXPR_SELECT && i == 0 ? TYPE_MASK : type);
    if (!fits)
        return expr_fail(
            e, RVG_FAIL(RVG_INVALID, "%s has an input of the wrong type", ops[node.op].name));
    return expr_add_node(e, node);
}

OUT_OF_LINE struct expr expr_make(struct arena *arena)
{
    return (struct expr){.arena = arena};
}

int expr_port(struct expr *e, struct port port)
{
    if (e->status != RVG_OK)
        return 0;
    if (!dtype_bytes(port.dtype))
        return expr_fail(e, RVG_FAIL(RVG_UNSUPPORTED, "kernels do not address elements of %s",
                                     rvg_dtype_name(port.dtype)));
    if (e->ports.count == MAX_PORTS)
        return expr_fail(e, RVG_FAIL(RVG_UNSUPPORTED, "a kernel has at most %d ports", MAX_PORTS));
    e->status = PUSH(e->arena, e->ports, port);
    return e->status == RVG_OK ? (int)e->ports.count - 1 : 0;
}

expr_id expr_integer(struct expr *e, enum expr_type type, int64_t value)
{
    return expr_add_node(
        e, (struct expr_node){EXPR_CONSTANT, type,
                              .immediate = type == TYPE_S64 ? value : (int32_t)value});
}

static expr_id float_constant(struct expr *e, enum expr_type type, float value)
{
    int32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return expr_integer(e, type, bits);
}

expr_id expr_float(struct expr *e, float value)
{
    return float_constant(e, TYPE_F32, value);
}

bool expr_is_float(const struct expr *e, expr_id id, float *value)
{
    if (e->status != RVG_OK)
        return false;

    const struct expr_node *node = &e->nodes.items[id];
    int32_t bits = (int32_t)node->immediate;

    memcpy(value, &bits, sizeof bits);
    return node->op == EXPR_CONSTANT && type_is_float(node->type);
}

int64_t expr_truncate(enum expr_type type, double value)
{
    int64_t greatest = type == TYPE_S64 ? INT64_MAX : INT32_MAX;

    if (value <= (double)(-greatest - 1))
        return -greatest - 1;
    return value < (double)greatest ? (int64_t)value : greatest;
}

expr_id expr_number(struct expr *e, enum expr_type type, double value)
{
    return type_is_float(type) ? float_constant(e, type, (float)value)
                               : expr_integer(e, type, expr_truncate(type, value));
}

static enum expr_type port_type(const struct expr *e, int port)
{
    return e->status == RVG_OK ? expr_type_for(e->ports.items[port].dtype) : TYPE_F32;
}

expr_id expr_load(struct expr *e, int port, int64_t offset)
{
    return expr_add_node(
        e, (struct expr_node){EXPR_LOAD, port_type(e, port), port, .immediate = offset});
}

expr_id expr_load_at(struct expr *e, int port, expr_id offsets)
{
    return checked(e,
                   (struct expr_node){EXPR_LOAD_AT, port_type(e, port), port, .inputs = {offsets}});
}

static bool is_widened_f16(const struct expr *e, expr_id a)
{
    const struct expr_node *node = &e->nodes.items[a];

    return node->op == EXPR_CONVERT && expr_type_of(e, node->inputs[0]) == TYPE_F16;
}

void expr_store(struct expr *e, int port, int64_t offset, expr_id value)
{
    if (e->status != RVG_OK)
        return;
    rvg_dtype dtype = e->ports.items[port].dtype;

    value = expr_cast(e, dtype, value);
    if (e->status == RVG_OK && dtype == RVG_F16 &&
        is_widened_f16(e, e->nodes.items[value].inputs[0]))
        value = expr_convert(e, TYPE_F16, value);
    expr_add_node(
        e, (struct expr_node){EXPR_STORE, expr_type_of(e, value), port, .inputs = {value}, offset});
}

expr_id expr_look_up(struct expr *e, int port, rvg_dtype key_dtype, expr_id key)
{
    return checked(e, (struct expr_node){EXPR_LOOK_UP, TYPE_S32, port, .inputs = {key}, key_dtype});
}

expr_id expr_fold_taps(struct expr *e, enum expr_op op, expr_id value)
{
    return checked(e,
                   (struct expr_node){EXPR_FOLD_TAPS, expr_type_of(e, value), .fold = op, {value}});
}

void expr_fold_into(struct expr *e, enum expr_op op, int port, expr_id value)
{
    checked(e, (struct expr_node){EXPR_FOLD_INTO, TYPE_F32, port, op, {value}});
}

expr_id expr_unary(struct expr *e, enum expr_op op, expr_id a)
{
    return checked(e, (struct expr_node){op, expr_type_of(e, a), .inputs = {a}});
}

expr_id expr_binary(struct expr *e, enum expr_op op, expr_id a, expr_id b)
{
    bool compares = op >= EXPR_EQUAL && op <= EXPR_LESS_EQUAL;

    return checked(
        e, (struct expr_node){op, compares ? TYPE_MASK : expr_type_of(e, b), .inputs = {a, b}});
}

expr_id expr_ternary(struct expr *e, enum expr_op op, expr_id a, expr_id b, expr_id c)
{
    if (op == EXPR_SELECT && expr_type_of(e, c) == TYPE_MASK)
        return expr_binary(e, EXPR_XOR, c,
                           expr_binary(e, EXPR_AND, a, expr_binary(e, EXPR_XOR, b, c)));
    return checked(e, (struct expr_node){op, expr_type_of(e, c), .inputs = {a, b, c}});
}

expr_id expr_with(struct expr *e, enum expr_op op, expr_id a, double b)
{
    return expr_binary(e, op, a, expr_number(e, expr_type_of(e, a), b));
}

/* Of an f32. */
static expr_id as_f16(struct expr *e, expr_id a)
{
    if (e->status != RVG_OK)
        return 0;
    struct expr_node node = e->nodes.items[a];

    if (node.op == EXPR_NARROW && node.immediate == RVG_F16)
        return as_f16(e, node.inputs[0]);
    if (is_widened_f16(e, a))
        return node.inputs[0];
    if (node.op != EXPR_CONSTANT &&
        !(node.op == EXPR_LOAD && e->ports.items[node.port].dtype == RVG_F16))
        node = (struct expr_node){EXPR_CONVERT, .inputs = {a}};
    node.type = TYPE_F16;
    return expr_add_node(e, node);
}

expr_id expr_convert(struct expr *e, enum expr_type type, expr_id a)
{
    enum expr_type from = expr_type_of(e, a);

    if (from == type)
        return a;
    if (type == TYPE_F16)
        return as_f16(e, expr_convert(e, TYPE_F32, a));
    if (from == TYPE_F16 && type != TYPE_F32)
        a = expr_convert(e, TYPE_F32, a);
    if (type == TYPE_MASK)
        return expr_with(e, EXPR_NOT_EQUAL, a, 0);
    if (from == TYPE_MASK) {
        expr_id zero = expr_number(e, type, 0);

        return expr_select(e, a, expr_number(e, type, 1), zero);
    }
    return checked(e, (struct expr_node){EXPR_CONVERT, type, .inputs = {a}});
}

expr_id expr_cast(struct expr *e, rvg_dtype dtype, expr_id a)
{
    enum expr_type type = expr_type_for(dtype), from = expr_type_of(e, a);

    if (rvg_dtype_bits(dtype) >= 32 || type == TYPE_MASK || e->status != RVG_OK)
        return expr_convert(e, type, a);
    if (e->nodes.items[a].op == EXPR_NARROW && e->nodes.items[a].immediate == dtype)
        return a;
    if (from == TYPE_S64 && type == TYPE_S32)
        a = expr_with(e, EXPR_MAX, expr_with(e, EXPR_MIN, a, INT32_MAX), INT32_MIN);
    if (from != TYPE_F32)
        a = expr_convert(e, from == TYPE_F16 ? TYPE_F32 : type, a);
    return checked(e, (struct expr_node){EXPR_NARROW, type, .inputs = {a}, dtype});
}

expr_id expr_bitcast(struct expr *e, enum expr_type type, expr_id a)
{
    return checked(e, (struct expr_node){EXPR_BITCAST, type, .inputs = {a}});
}

uint32_t port_variation(const struct port *port)
{
    return (port->columns == COLUMNS_BROADCAST ? 0 : VARIES_BY_COLUMN) |
           (port->same_every_row ? 0 : VARIES_BY_ROW) | (port->taps ? VARIES_BY_TAP : 0);
}

static bool has_effect(const struct expr_node *node)
{
    return node->op == EXPR_STORE || node->op == EXPR_FOLD_INTO;
}

static rvg_status find_variation(const struct expr *e, size_t id, struct expr_usage *usage)
{
    const struct expr_node *node = &e->nodes.items[id];
    uint32_t variation = expr_loads(node) ? port_variation(&e->ports.items[node->port]) : 0;

    for (int i = 0; i < ops[node->op].inputs; i++)
        variation |= usage[node->inputs[i]].variation;

    bool in_taps = variation & VARIES_BY_TAP || node->op == EXPR_FOLD_TAPS;

    if (in_taps && (has_effect(node) || variation & VARIES_AFTER_TAPS))
        return RVG_FAIL(RVG_INVALID, "a tap is read outside the fold over the taps");
    if (node->op == EXPR_FOLD_TAPS)
        variation = VARIES_AFTER_TAPS;
    if (has_effect(node) || node->op == EXPR_FOLD_TAPS)
        variation |= VARIES_BY_COLUMN | VARIES_BY_ROW;
    usage[id].variation = variation;
    return RVG_OK;
}

rvg_status expr_analyse(const struct expr *e, struct arena *arena, struct expr_usage **usage)
{
    RVG_TRY(e->status);
    RVG_TRY(NEW(arena, *usage, e->nodes.count));
    for (size_t id = 0; id < e->nodes.count; id++)
        RVG_TRY(find_variation(e, id, *usage));
    for (size_t id = e->nodes.count; id-- > 0;) {
        const struct expr_node *node = &e->nodes.items[id];

        (*usage)[id].uses += has_effect(node);
        for (int i = 0; (*usage)[id].uses && i < ops[node->op].inputs; i++)
            (*usage)[node->inputs[i]].uses++;
    }
    return RVG_OK;
}
