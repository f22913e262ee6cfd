/* Choosing among the entries of an archive. */
#include <string.h>

#include "archive/runtime/archive.h"
#include "backend_dnnl/runtime/match_ports.h"
#include "base/tensor_desc.h"

const rvg_archive_info *rvg_archive_query(const rvg_archive *archive)
{
    return archive ? &archive->info : NULL;
}

rvg_status archive_check_entry(const rvg_archive *archive, const void *context, size_t entry,
                               const void *result)
{
    if (!archive || !context || !result)
        return RVG_FAIL(RVG_INVALID, "cannot load from an archive: a pointer is null");
    if (entry >= archive->info.entry_count)
        return RVG_FAIL(RVG_INVALID, "%s: there is no entry %zu, only %zu entries", archive->name,
                        entry, archive->info.entry_count);
    return RVG_OK;
}

/* An open port that is dense takes a dense tensor of any size. */
static bool takes_layout(const rvg_tensor_desc *port, const rvg_tensor_desc *given)
{
    rvg_tensor_desc wanted = *port;

    if (given->layout == RVG_LAYOUT_ANY || rvg_desc_elements(given) <= 0)
        return true;
    memcpy(wanted.dims, given->dims, sizeof wanted.dims);
    desc_strides(&wanted, wanted.strides);
    return desc_has_strides(given, wanted.strides);
}

static bool is_state(const rvg_archive_entry *entry, size_t input)
{
    for (size_t i = 0; i < entry->state_count; i++)
        if (entry->states[i].input == input)
            return true;
    return false;
}

/* A state's strides are the program's to choose. */
static rvg_status match_entry(const rvg_archive_entry *entry, const rvg_tensor_desc *inputs,
                              size_t count)
{
    struct dim_values named = {0};

    if (entry->input_count != count)
        return RVG_FAIL(RVG_INVALID, "it has %zu inputs", entry->input_count);
    RVG_TRY(match_ports(entry->dims, entry->inputs, count, inputs, &named));
    for (size_t i = 0; i < count; i++)
        if (!takes_layout(&entry->inputs[i].desc, &inputs[i]) && !is_state(entry, i))
            return RVG_FAIL(RVG_INVALID, "input '%s' has other strides", entry->inputs[i].name);
    return RVG_OK;
}

/* The message holds why the last entry does not. */
static rvg_status list_entries(const rvg_archive *archive)
{
    enum { LISTED = 8 };

    if (archive->info.entry_count == 1 && rvg_dims_count(archive->info.entries->dims))
        return RVG_FAIL(RVG_INVALID, "%s: %s", archive->name, rvg_last_error());
    rvg_set_error("%s: no entry takes inputs of these types, shapes and strides", archive->name);
    for (size_t i = 0; i < archive->info.entry_count && i < LISTED; i++) {
        const rvg_archive_entry *entry = &archive->info.entries[i];

        rvg_set_error("%s; entry %zu takes", rvg_last_error(), i);
        for (size_t input = 0; input < entry->input_count && input < LISTED; input++)
            rvg_set_error("%s %s=%s", rvg_last_error(), entry->inputs[input].name,
                          rvg_dims_format_desc(entry->dims, &entry->inputs[input].desc).text);
    }
    return RVG_INVALID;
}

rvg_status rvg_archive_find(const rvg_archive *archive, const rvg_tensor_desc *inputs,
                            size_t input_count, size_t *entry)
{
    if (!archive || (!inputs && input_count) || !entry)
        return RVG_FAIL(RVG_INVALID, "rvg_archive_find: a pointer is null");
    for (size_t i = 0; i < input_count; i++)
        RVG_TRY_AT(desc_validate(&inputs[i]), "input %zu", i);
    for (size_t i = 0; i < archive->info.entry_count; i++)
        if (match_entry(&archive->info.entries[i], inputs, input_count) == RVG_OK) {
            *entry = i;
            return RVG_OK;
        }
    return list_entries(archive);
}
