/* Opening an archive: its header, its checksums and its index. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "archive/runtime/archive.h"
#include "base/data.h"
#include "base/file_bytes.h"
#include "base/input_file.h"
#include "base/tensor_desc.h"
#include "base/util.h"

uint64_t index_checksum(const struct file_header *file)
{
    size_t start = offsetof(struct file_header, version);

    return checksum_of((const char *)file + start, file->weights_offset - start);
}

uint64_t weights_checksum(const struct file_header *file)
{
    return checksum_of((const char *)file + file->weights_offset,
                       file->file_bytes - file->weights_offset);
}

static rvg_status check_magic(struct bytes file)
{
    struct file_bytes start = {(const char *)file.items, file.count};

    if (!file.count)
        return RVG_FAIL(RVG_INVALID, "it is empty");
    RVG_TRY(refuse_lfs_pointer(start));
    if (memcmp(file.items, RVG_ARCHIVE_MAGIC, min_of(file.count, strlen(RVG_ARCHIVE_MAGIC))) != 0)
        return holds_at(start, 0, "\x89RVG")
                   ? RVG_FAIL(RVG_INVALID, "it is damaged, as by a copy that changed line endings")
                   : RVG_FAIL(RVG_INVALID, "it does not begin as a compiled .rvg file does");
    if (file.count < sizeof(struct file_header))
        return RVG_FAIL(RVG_INVALID, "it is cut short, after %zu bytes", file.count);
    return RVG_OK;
}

/* Reads no byte past the header. */
static rvg_status check_header(struct bytes file)
{
    const struct file_header *header = (const void *)file.items;

    RVG_TRY(check_magic(file));
    if (header->version < 1 || header->version > FORMAT_VERSION)
        return RVG_FAIL(RVG_UNSUPPORTED,
                        "it has format version %" PRIu64
                        ", and rvgraph %s reads up to version %d; it "
                        "is from a later release, or damaged",
                        header->version, rvg_version(), FORMAT_VERSION);
    if (header->file_bytes != file.count)
        return RVG_FAIL(RVG_INVALID, "it is %s: it has %zu bytes, and its header says %" PRIu64,
                        file.count < header->file_bytes ? "cut short" : "too long", file.count,
                        header->file_bytes);
    return RVG_OK;
}

static rvg_status check_file(struct bytes file, unsigned flags)
{
    const struct file_header *header = (const void *)file.items;

    RVG_TRY(check_header(file));
    if (!header->weights_offset || header->weights_offset % WEIGHTS_ALIGNMENT ||
        header->weights_offset > file.count || index_checksum(header) != header->index_checksum)
        return RVG_FAIL(RVG_INVALID, "it is damaged: its index does not match its checksum");
    if (!(flags & RVG_OPEN_SKIP_WEIGHTS_CHECKSUM) &&
        weights_checksum(header) != header->weights_checksum)
        return RVG_FAIL(RVG_INVALID, "it is damaged: its weights do not match their checksum");
    return RVG_OK;
}

/* Blobs lie one after another, and fill the weights. */
static rvg_status read_blobs(struct decoder *d, struct bytes weights, rvg_archive *archive)
{
    size_t offset = 0;

    archive->weights_bytes = weights.count;
    for (size_t left = get_count(d); left; left--) {
        size_t size = get_below(d, max_of(weights.count - offset + 1, 0), "the size of a blob");

        RVG_TRY(d->status);
        RVG_TRY(PUSH(d->arena, archive->blobs, (struct bytes){weights.items + offset, size}));
        offset += round_up(size, BLOB_ALIGNMENT);
    }
    RVG_TRY(d->status);
    return offset == weights.count ? RVG_OK
                                   : RVG_FAIL(RVG_INVALID, "the blobs do not fill the weights");
}

static rvg_status read_ports(struct decoder *d, const rvg_dims *dims, const rvg_port **ports,
                             size_t *count)
{
    VEC(rvg_port) list = {0};

    for (size_t left = get_count(d); left && d->status == RVG_OK; left--) {
        rvg_port port = {get_text(d)};

        port.tensor = get_below(d, RVG_NO_ID, "a tensor's id");
        port.desc = get_desc(d);
        if (port.desc.layout == RVG_LAYOUT_ANY)
            return RVG_FAIL(RVG_INVALID, "port '%s' has no layout", port.name);
        RVG_TRY_AT(dims_check_desc(dims, &port.desc), "port '%s'", port.name);
        desc_strides(&port.desc, port.desc.strides);
        RVG_TRY(PUSH(d->arena, list, port));
    }
    *ports = list.items;
    *count = list.count;
    return d->status;
}

static rvg_status read_states(struct decoder *d, rvg_archive_entry *entry)
{
    rvg_in_place_pair *states;

    entry->state_count = get_count(d);
    RVG_TRY(NEW(d->arena, states, entry->state_count));
    for (size_t i = 0; i < entry->state_count; i++) {
        states[i].input = get_below(d, entry->input_count, "a state's input");
        states[i].output = get_below(d, entry->output_count, "a state's output");
    }
    entry->states = states;
    return d->status;
}

/* Version 1 has no dims and no states. */
static rvg_status read_interface(struct decoder *d, uint64_t version, rvg_archive_entry *entry)
{
    rvg_dims *dims;

    RVG_TRY(NEW(d->arena, dims, 1));
    dims->arena = d->arena;
    entry->dims = dims;
    if (version > 1)
        RVG_TRY(get_dims(d, dims));
    RVG_TRY(read_ports(d, dims, &entry->inputs, &entry->input_count));
    RVG_TRY(read_ports(d, dims, &entry->outputs, &entry->output_count));
    return version > 1 ? read_states(d, entry) : RVG_OK;
}

static rvg_status read_entries(struct decoder *d, uint64_t version, rvg_archive *archive)
{
    size_t count = get_count(d);
    rvg_archive_entry *entries;

    RVG_TRY(d->status);
    if (!count)
        return RVG_FAIL(RVG_INVALID, "there is no entry");
    RVG_TRY(NEW(d->arena, entries, count));
    RVG_TRY(NEW(d->arena, archive->sections, count));
    for (size_t i = 0; i < count; i++) {
        RVG_TRY(read_interface(d, version, &entries[i]));
        archive->sections[i].source = get_section(d);
        archive->sections[i].compiled = get_section(d);
    }
    archive->info.entries = entries;
    archive->info.entry_count = count;
    return d->status;
}

static rvg_status read_index(rvg_archive *archive, struct bytes file)
{
    size_t start = sizeof(struct file_header);
    const struct file_header *header = (const void *)file.items;
    size_t end = header->weights_offset;
    struct decoder d = {&archive->arena, {file.items + start, end - start}};

    archive->info.release = get_text(&d);
    archive->fingerprint = get_text(&d);
    archive->info.target = get_text(&d);
    RVG_TRY(read_blobs(&d, (struct bytes){file.items + end, file.count - end}, archive));
    for (size_t left = get_count(&d); left; left--)
        RVG_TRY(PUSH(d.arena, archive->constants, get_section(&d)));
    return read_entries(&d, header->version, archive);
}

static rvg_status hold_data(rvg_archive *archive, rvg_data *data)
{
    if (data_is_lasting(data) && (uintptr_t)rvg_data_bytes(data) % RVG_ALIGNMENT == 0)
        return ALLOCATED(archive->info.data = rvg_data_retain(data));
    return rvg_data_create(&archive->arena.allocator, rvg_data_bytes(data), rvg_data_size(data),
                           &archive->info.data);
}

static rvg_status read_archive(rvg_archive *archive, const char *name, rvg_data *data,
                               unsigned flags)
{
    RVG_TRY(ALLOCATED(archive->name = arena_printf(&archive->arena, "%s", name)));
    RVG_TRY(hold_data(archive, data));
    struct bytes file = {rvg_data_bytes(archive->info.data), rvg_data_size(data)};

    RVG_TRY(check_file(file, flags));
    RVG_TRY_AT(read_index(archive, file), "its index is malformed");
    return RVG_OK;
}

static rvg_status open_named(const rvg_allocator *allocator, const char *name, rvg_data *data,
                             unsigned flags, rvg_archive **opened)
{
    struct arena arena = arena_make(allocator);
    rvg_archive *archive;

    if (flags & ~(RVG_OPEN_SKIP_WEIGHTS_CHECKSUM | RVG_OPEN_MAP))
        return RVG_FAIL(RVG_INVALID, "%#x is not a set of flags for opening an archive", flags);
    RVG_TRY(NEW(&arena, archive, 1));
    archive->arena = arena;
    rvg_status status = read_archive(archive, name, data, flags);

    if (status == RVG_OK) {
        *opened = archive;
        return RVG_OK;
    }
    rvg_locate_error("%s", name);
    rvg_archive_close(archive);
    return status;
}

rvg_status rvg_archive_open_data(const rvg_allocator *allocator, rvg_data *data, unsigned flags,
                                 rvg_archive **archive)
{
    if (!data || !archive)
        return RVG_FAIL(RVG_INVALID, "rvg_archive_open_data: a pointer is null");
    *archive = NULL;
    return open_named(allocator, "the archive", data, flags, archive);
}

struct mapping {
    struct arena arena;
    void *start;
    size_t bytes;
};

static void unmap(void *user)
{
    struct mapping *mapping = user;

    if (mapping->start != MAP_FAILED)
        munmap(mapping->start, mapping->bytes);
    arena_free(&mapping->arena);
}

static rvg_status map_file(const struct input_file *file, const rvg_allocator *allocator,
                           unsigned flags, rvg_data **data)
{
    int populate = flags & RVG_OPEN_SKIP_WEIGHTS_CHECKSUM ? 0 : MAP_POPULATE;
    struct arena arena = arena_make(allocator);
    size_t bytes = file->facts.st_size;
    struct mapping *mapping;

    RVG_TRY(NEW(&arena, mapping, 1));
    *mapping = (struct mapping){
        arena, mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | populate, file->descriptor, 0), bytes};
    rvg_status status = mapping->start == MAP_FAILED
                            ? RVG_FAIL(RVG_SYSTEM_ERROR, "cannot map it: %s", strerror(errno))
                            : rvg_data_wrap(allocator, mapping->start, bytes, unmap, mapping, data);

    if (status != RVG_OK)
        unmap(mapping);
    return status;
}

static rvg_status read_file(const struct input_file *file, const rvg_allocator *allocator,
                            rvg_data **data)
{
    RVG_TRY(rvg_data_create(allocator, NULL, file->facts.st_size, data));
    rvg_status status = input_file_read(file, 0, file->facts.st_size, rvg_data_bytes(*data));

    if (status != RVG_OK)
        rvg_data_release(*data);
    return status;
}

/* The header goes first, so that a large file of another kind is refused at once. */
static rvg_status take_bytes(const struct input_file *file, const rvg_allocator *allocator,
                             unsigned flags, rvg_data **data)
{
    size_t bytes = file->facts.st_size;
    struct file_header header;

    RVG_TRY(input_file_read(file, 0, min_of(bytes, sizeof header), &header));
    RVG_TRY(check_header((struct bytes){(void *)&header, bytes}));
    if (flags & RVG_OPEN_MAP)
        return map_file(file, allocator, flags, data);
    return read_file(file, allocator, data);
}

rvg_status rvg_archive_open(const rvg_allocator *allocator, const char *path, unsigned flags,
                            rvg_archive **archive)
{
    struct input_file file;
    rvg_data *data;

    if (!path || !archive)
        return RVG_FAIL(RVG_INVALID, "rvg_archive_open: a pointer is null");
    *archive = NULL;
    RVG_TRY_AT(input_file_open(path, &file), "%s", path);
    rvg_status status = take_bytes(&file, allocator, flags, &data);

    input_file_close(&file);
    RVG_TRY_AT(status, "%s", path);
    status = open_named(allocator, path, data, flags, archive);
    rvg_data_release(data);
    return status;
}

void rvg_archive_close(rvg_archive *archive)
{
    if (!archive)
        return;
    rvg_data_release(archive->info.data);
    arena_free(&archive->arena);
}

static void release_file(void *data)
{
    rvg_data_release(data);
}

rvg_status archive_blob(const rvg_archive *archive, const rvg_allocator *allocator, size_t index,
                        rvg_data **blob)
{
    struct bytes bytes = archive->blobs.items[index];

    RVG_TRY(
        rvg_data_wrap(allocator, bytes.items, bytes.count, release_file, archive->info.data, blob));
    rvg_data_retain(archive->info.data);
    return RVG_OK;
}
