/* The memory of a program's ports, and executing on it. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "session.h"

static size_t port_count(const struct session *session)
{
    return session->info->input_count + session->info->output_count;
}

static rvg_status describe_ports(struct session *session)
{
    rvg_tensor_desc *descs;

    RVG_TRY(ALLOCATE(descs, port_count(session)));
    rvg_status status = rvg_program_port_descs(session->program, session->extents, descs,
                                               descs + session->info->input_count);

    for (size_t i = 0; i < port_count(session); i++)
        session->ports[i] = (struct array){format_of_dtype(descs[i].dtype), descs[i]};
    free(descs);
    return status;
}

static struct array *output_of(const struct session *session, const rvg_in_place_pair *state)
{
    return &session->ports[session->info->input_count + state->output];
}

static rvg_status allocate_state(const struct session *session, const rvg_in_place_pair *state)
{
    size_t bytes = max_of(rvg_desc_bytes(&session->info->inputs[state->input].desc),
                          rvg_desc_bytes(&session->info->outputs[state->output].desc));
    void *buffer = rvg_allocate(NULL, bytes);

    if (!buffer)
        return RVG_OUT_OF_MEMORY;
    session->ports[state->input].data = output_of(session, state)->data = memset(buffer, 0, bytes);
    return RVG_OK;
}

static rvg_status fill_input(struct session *session, size_t index)
{
    const rvg_port *port = &session->info->inputs[index];
    const struct setting *file = find_setting(session->options, OPTION_INPUT, port->name);

    if (!file && session->runs_on_files && rvg_desc_elements(&session->ports[index].desc))
        return ask_for_input(session, session->info->dims, port, NULL);
    if (!file) {
        array_make_up(&session->ports[index], index);
        return RVG_OK;
    }
    RVG_TRY_AT(array_copy(file_of(session, file), &session->ports[index]), "%s, for input '%s'",
               file->value, port->name);
    if (!session->model) /* else it may be bound again */
        array_free(file_of(session, file));
    return RVG_OK;
}

rvg_status session_bind(struct session *session)
{
    RVG_TRY(session_find_extents(session));
    RVG_TRY(ALLOCATE(session->ports, port_count(session)));
    RVG_TRY(ALLOCATE(session->pointers, port_count(session)));
    if (rvg_dims_get_computed(session->info->dims, 0))
        RVG_TRY(ALLOCATE(session->outcome.outputs, session->info->output_count));
    RVG_TRY(describe_ports(session));
    for (size_t i = 0; i < session->info->state_count; i++)
        RVG_TRY(allocate_state(session, &session->info->states[i]));
    for (size_t i = 0; i < port_count(session); i++) {
        if (!session->ports[i].data)
            RVG_TRY(array_allocate(&session->ports[i]));
        session->pointers[i] = session->ports[i].data;
        if (i < session->info->input_count)
            RVG_TRY(fill_input(session, i));
    }
    return RVG_OK;
}

void session_unbind(struct session *session)
{
    if (!session->ports)
        return;
    for (size_t i = 0; i < session->info->state_count; i++) {
        output_of(session, &session->info->states[i])->data = NULL;
        if (session->first_states)
            free(session->first_states[i]);
    }
    for (size_t i = 0; i < port_count(session); i++)
        array_free(&session->ports[i]);
    free(session->first_states);
    free(session->pointers);
    free(session->ports);
    free(session->outcome.outputs);
    session->first_states = session->pointers = NULL;
    session->ports = NULL;
    session->outcome = (rvg_outcome){0};
}

rvg_status session_save_states(struct session *session)
{
    RVG_TRY(ALLOCATE(session->first_states, session->info->state_count));
    for (size_t i = 0; i < session->info->state_count; i++) {
        const struct array *state = &session->ports[session->info->states[i].input];

        if (!(session->first_states[i] = allocate_array(array_bytes(state), 1)))
            return RVG_OUT_OF_MEMORY;
        memcpy(session->first_states[i], state->data, array_bytes(state));
    }
    return RVG_OK;
}

/* Only what changed is written, so that the next run does not pay for evicting dirty lines. */
void session_restore_states(const struct session *session)
{
    enum { BLOCK_BYTES = 1024 };

    for (size_t i = 0; i < session->info->state_count; i++) {
        const struct array *state = &session->ports[session->info->states[i].input];
        const char *first = session->first_states[i];
        size_t bytes = array_bytes(state);
        char *now = state->data;

        for (size_t at = 0; at < bytes; at += BLOCK_BYTES)
            if (memcmp(now + at, first + at, min_of(BLOCK_BYTES, bytes - at)) != 0)
                memcpy(now + at, first + at, min_of(BLOCK_BYTES, bytes - at));
    }
}

rvg_status session_execute(struct session *session, double *step_us)
{
    size_t input_count = session->info->input_count;

    RVG_TRY(rvg_program_execute_for_shapes(
        session->program, session->extents, (const void *const *)session->pointers,
        session->pointers + input_count, NULL, step_us, &session->outcome));
    for (size_t i = 0; session->outcome.outputs && i < session->info->output_count; i++)
        session->ports[input_count + i].desc = session->outcome.outputs[i];
    return RVG_OK;
}
