/* Ops are gathered into chains, which are lists of ops that will be neighbours. Each op is appended
 * to the open chain of one of its inputs. The chains of its other inputs are joined to that one, or
 * else closed, which puts them into the final order. So no open chain reads from another, any two
 * can be joined, and the order stays topological. */
#include "backend_dnnl/lower/order.h"

#include "base/tensor_desc.h"

struct op_chain {
    struct op *op;
    struct op_chain *next; /* in its chain */
    struct op_chain
        *parent; /* union-find: leads to the first link, where the next three are kept */
    struct op_chain *last;
    bool closed;
    bool elementwise; /* every op of the chain is */
};

struct ordering {
    struct op_chain **chain_of;
    struct op **ordered;
    size_t count;
};

static struct op_chain *head_of(struct op_chain *link)
{
    while (link->parent != link)
        link = link->parent = link->parent->parent;
    return link;
}

static struct op_chain *open_chain_of(const struct ordering *ordering, const struct tensor *tensor)
{
    struct op_chain *link = tensor->producer ? ordering->chain_of[tensor->producer->id] : NULL;

    return link && !head_of(link)->closed ? head_of(link) : NULL;
}

static void close_chain(struct ordering *ordering, struct op_chain *chain)
{
    chain->closed = true;
    for (const struct op_chain *link = chain; link; link = link->next)
        ordering->ordered[ordering->count++] = link->op;
}

static void join(struct op_chain *chain, struct op_chain *tail)
{
    chain->last->next = tail;
    chain->last = tail->last;
    chain->elementwise &= tail->elementwise;
    tail->parent = chain;
}

static bool same_shape(const struct op *a, const struct op *b)
{
    return desc_same_shape(&a->outputs[0]->desc, &b->outputs[0]->desc);
}

/* An elementwise op prefers to be a post-op of something else. Other ops follow their source. */
static struct op_chain *chain_to_extend(const struct ordering *ordering, const struct op *op)
{
    struct op_chain *best = NULL;

    if (!op_has_class(op, CLASS_ELEMENTWISE))
        return open_chain_of(ordering, op->inputs[0]);
    for (size_t i = 0; i < op->input_count; i++) {
        struct op_chain *chain = open_chain_of(ordering, op->inputs[i]);

        if (chain && desc_same_shape(&op->inputs[i]->desc, &op->outputs[0]->desc) &&
            (!best || (best->elementwise && !chain->elementwise)))
            best = chain;
    }
    return best;
}

/* Whether a side chain can be computed along with the chain that `op` extends. */
static bool runs_alongside(const struct op_chain *side, const struct op *op)
{
    return op_has_class(op, CLASS_ELEMENTWISE) && same_shape(side->op, op) && side->elementwise;
}

static void add_op(struct ordering *ordering, struct op_chain *link, struct op *op)
{
    struct op_chain *chain = chain_to_extend(ordering, op);

    *link = (struct op_chain){op, .parent = link, .last = link,
                              .elementwise = op_has_class(op, CLASS_ELEMENTWISE)};
    for (size_t i = 0; i < op->input_count; i++) {
        struct op_chain *side = open_chain_of(ordering, op->inputs[i]);

        if (!side || side == chain)
            continue;
        if (chain && runs_alongside(side, op))
            join(chain, side);
        else
            close_chain(ordering, side);
    }
    if (chain)
        join(chain, link);
    ordering->chain_of[op->id] = link;
}

rvg_status order_for_fusion(struct lowering *l, struct op_chain **chain_of, struct op **ops,
                            size_t count)
{
    struct ordering ordering = {chain_of, ops};
    struct op_chain *links;

    RVG_TRY(NEW(&l->arena, links, count));
    for (size_t i = 0; i < count; i++) /* closing writes only over ops that were already read */
        add_op(&ordering, &links[i], ops[i]);
    for (size_t i = 0; i < count; i++)
        if (links[i].parent == &links[i] && !links[i].closed)
            close_chain(&ordering, &links[i]);
    return RVG_OK;
}
