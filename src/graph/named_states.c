/* States that are given by the names of their ports. */
#include "base/spelling.h"
#include "base/wildcard.h"
#include "graph/ir.h"

static rvg_status add_state_of(rvg_graph *graph, size_t output, const char *input)
{
    struct spelling spelling = {input};

    FOR_EACH (struct tensor *, tensor, graph->inputs) {
        if (strcmp((*tensor)->name, input) == 0)
            return rvg_graph_add_state(graph, output, (*tensor)->id);
        spelling_offer(&spelling, (*tensor)->name);
    }
    return spelling_fail(&spelling, "input");
}

static rvg_status add_matches(rvg_graph *graph, const char *outputs, const char *inputs)
{
    size_t earlier = graph->states.count;
    struct spelling spelling = {outputs};
    char input[PARTNER_BYTES];

    for (size_t i = 0; i < graph->ends.count; i++) {
        const char *output = graph->ends.items[i]->name;

        if (find_partner(outputs, output, inputs, input))
            RVG_TRY_AT(add_state_of(graph, i, input), "the state of output '%s'", output);
        else
            spelling_offer(&spelling, output);
    }
    return graph->states.count > earlier ? RVG_OK : spelling_fail(&spelling, "output");
}

rvg_status rvg_graph_add_named_states(rvg_graph *graph, const char *outputs, const char *inputs)
{
    if (!graph || !outputs || !inputs)
        return RVG_FAIL(RVG_INVALID, "adding states: a pointer is null");
    size_t earlier = graph->states.count;
    rvg_status status = add_matches(graph, outputs, inputs);

    if (status != RVG_OK)
        graph->states.count = earlier;
    return status;
}
