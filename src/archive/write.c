#include "archive/write.h"

#include <graph/file.h>

#include "archive/recovery.h"
#include "archive/runtime/compiled.h"
#include "archive/zeros.h"
#include "base/data.h"
#include "base/hash.h"
#include "base/hash_table.h"
#include "base/util.h"

#define NONE SIZE_MAX

struct packed_form {
    const struct weights *weights;
    size_t blob;
};

/* What the file holds of some bytes, which are known by their digest. */
struct content {
    UT_hash_handle hh;
    rvg_digest digest;
    size_t blob, constant; /* their numbers, or NONE */
    VEC(struct packed_form) forms;
};

struct writer {
    struct arena arena;
    struct content *contents;
    VEC(rvg_data *) blobs;
    size_t weights_bytes;
    struct encoder constants; /* their sections */
    size_t constant_count;
    VEC(struct byte_span)
    spans; /* the file: its header and index, then each blob and its padding */
    size_t file_bytes;
};

static rvg_status find_content(struct writer *w, rvg_digest digest, struct content **found)
{
    const rvg_allocator *table_allocator = &w->arena.allocator;
    struct content *content;

    HASH_FIND(hh, w->contents, &digest, sizeof digest, content);
    if (!content) {
        RVG_TRY(NEW(&w->arena, content, 1));
        *content = (struct content){.digest = digest, .blob = NONE, .constant = NONE};
        HASH_ADD(hh, w->contents, digest, sizeof digest, content);
        RVG_TRY(HASH_ADDED(content));
    }
    *found = content;
    return RVG_OK;
}

static rvg_status add_blob(struct writer *w, struct content *content, rvg_data *data)
{
    content->blob = w->blobs.count;
    w->weights_bytes += round_up(rvg_data_size(data), BLOB_ALIGNMENT);
    return PUSH(&w->arena, w->blobs, data);
}

static rvg_status add_weights(struct writer *w, const struct weights *weights, size_t *blob)
{
    struct content *content, *source;

    RVG_TRY(find_content(w, data_digest(weights->data), &content));
    bool is_new = content->blob == NONE;

    if (is_new)
        RVG_TRY(add_blob(w, content, weights->data));
    *blob = content->blob;
    if (!is_new || !weights->packing)
        return RVG_OK;
    RVG_TRY(find_content(w, weights->source, &source));
    return PUSH(&w->arena, source->forms, (struct packed_form){weights, *blob});
}

static rvg_status encode_compiled(struct writer *w, const struct executable *executable,
                                  struct encoder *section)
{
    *section = (struct encoder){&w->arena};
    for (const struct executable *plan = executable; plan; plan = plan->one_row) {
        size_t *blobs;

        RVG_TRY(NEW(&w->arena, blobs, plan->weights.count));
        for (size_t i = 0; i < plan->weights.count; i++)
            RVG_TRY(add_weights(w, &plan->weights.items[i], &blobs[i]));
        compiled_write(section, plan, blobs);
    }
    return section->status;
}

/* Writes the section only if the pieces, tried out here, restore every byte of the constant. */
static rvg_status try_pieces(struct arena *scratch, const struct content *content,
                             const rvg_data *constant, struct encoder *section)
{
    size_t bytes = rvg_data_size(constant);
    VEC(struct stored_piece) pieces = {0};
    unsigned char *restored;

    RVG_TRY(NEW(scratch, restored, bytes));
    FOR_EACH (const struct packed_form, form, content->forms) {
        const struct packing *packing = form->weights->packing;
        struct piece listed[MAX_PIECES];
        int count = packing->format->list_pieces(packing, listed);

        for (struct piece *piece = listed; piece < listed + count && piece->rank <= MAX_PIECE_RANK;
             piece++) {
            piece->start.source += form->weights->source_offset * 8 / piece->bits;
            piece_unpack(piece, rvg_data_bytes(form->weights->data), restored);
            RVG_TRY(PUSH(scratch, pieces, (struct stored_piece){form->blob, *piece}));
        }
        if (memcmp(restored, rvg_data_bytes(constant), bytes) == 0) {
            recovery_write_pieces(section, bytes, pieces.items, pieces.count);
            break;
        }
    }
    return section->status;
}

/* Writes the section only if the constant is much smaller without its zeros. */
static rvg_status try_marks(struct writer *w, const rvg_data *constant, struct encoder *section)
{
    struct content *content;
    size_t element_bytes;
    rvg_data *marked;

    RVG_TRY(mark_zeros(&w->arena, constant, &element_bytes, &marked));
    if (!marked)
        return RVG_OK;
    RVG_TRY(find_content(w, data_digest(marked), &content));
    if (content->blob == NONE)
        RVG_TRY(add_blob(w, content, marked));
    recovery_write_marked(section, rvg_data_size(constant), element_bytes, content->blob);
    return section->status;
}

static rvg_status add_constant(struct writer *w, struct content *content, rvg_data *data)
{
    struct encoder section = {&w->arena};

    if (content->blob == NONE && content->forms.count && rvg_data_size(data) <= w->weights_bytes) {
        struct arena scratch = arena_make(&w->arena.allocator);
        rvg_status status = try_pieces(&scratch, content, data, &section);

        arena_free(&scratch);
        RVG_TRY(status);
    }
    if (!section.out.count && content->blob == NONE)
        RVG_TRY(try_marks(w, data, &section));
    if (!section.out.count) {
        if (content->blob == NONE)
            RVG_TRY(add_blob(w, content, data));
        recovery_write_whole(&section, content->blob);
    }
    content->constant = w->constant_count++;
    put_section(&w->constants, &section);
    return w->constants.status;
}

static rvg_status encode_source(struct writer *w, const struct source_draft *draft,
                                struct encoder *section)
{
    *section = (struct encoder){&w->arena};
    if (!draft->rest.out.count)
        return RVG_OK;
    put_number(section, draft->constants.count);
    FOR_EACH (rvg_data *const, data, draft->constants) {
        struct content *content;

        RVG_TRY(find_content(w, data_digest(*data), &content));
        if (content->constant == NONE)
            RVG_TRY(add_constant(w, content, *data));
        put_number(section, content->constant);
    }
    put_encoded(section, &draft->rest);
    return section->status;
}

static void put_ports(struct encoder *e, const rvg_port *ports, size_t count)
{
    put_number(e, count);
    for (size_t i = 0; i < count; i++) {
        put_text(e, ports[i].name);
        put_number(e, ports[i].tensor);
        put_desc(e, &ports[i].desc);
    }
}

/* The table of the plan for one row begins with the general plan's, and so serves both. */
static void put_interface(struct encoder *e, const struct executable *executable)
{
    put_dims(e, &(executable->one_row ? executable->one_row : executable)->dims);
    put_ports(e, executable->inputs.items, executable->inputs.count);
    put_ports(e, executable->outputs.items, executable->outputs.count);
    put_pairs(e, executable->states.items, executable->states.count);
}

/* All compiled sections come first, so that a constant can be recovered from any entry's blobs. */
static rvg_status encode_entries(struct writer *w, const struct entry_draft *entries, size_t count,
                                 struct encoder *e)
{
    struct encoder *compiled, source;

    RVG_TRY(NEW(&w->arena, compiled, count));
    for (size_t i = 0; i < count; i++)
        RVG_TRY(encode_compiled(w, entries[i].executable, &compiled[i]));
    put_number(e, count);
    for (size_t i = 0; i < count; i++) {
        RVG_TRY(encode_source(w, &entries[i].source, &source));
        put_interface(e, entries[i].executable);
        put_section(e, &source);
        put_section(e, &compiled[i]);
    }
    return e->status;
}

static rvg_status encode_index(struct writer *w, const struct entry_draft *entries, size_t count,
                               struct encoder *index)
{
    struct encoder encoded_entries = {&w->arena};

    RVG_TRY(encode_entries(w, entries, count, &encoded_entries));
    put_text(index, rvg_version());
    put_text(index, source_fingerprint);
    put_text(index, target_format(&entries->executable->target).text);
    put_number(index, w->blobs.count);
    FOR_EACH (rvg_data *const, blob, w->blobs)
        put_number(index, rvg_data_size(*blob));
    put_number(index, w->constant_count);
    put_encoded(index, &w->constants);
    put_encoded(index, &encoded_entries);
    return index->status;
}

static rvg_status add_span(struct writer *w, const void *content, size_t bytes)
{
    w->file_bytes += bytes;
    return bytes ? PUSH(&w->arena, w->spans, (struct byte_span){content, bytes}) : RVG_OK;
}

static rvg_status lay_out(struct writer *w, const struct entry_draft *entries, size_t count)
{
    static const char zeros[BLOB_ALIGNMENT];
    struct encoder index = {&w->arena};

    RVG_TRY(encode_index(w, entries, count, &index));
    size_t offset = round_up(sizeof(struct file_header) + index.out.count, WEIGHTS_ALIGNMENT);
    struct file_header *header = arena_allocate(&w->arena, 1, offset);

    RVG_TRY(ALLOCATED(header));
    RVG_TRY(add_span(w, header, offset));
    FOR_EACH (rvg_data *const, blob, w->blobs) {
        RVG_TRY(add_span(w, rvg_data_bytes(*blob), rvg_data_size(*blob)));
        RVG_TRY(add_span(w, zeros, round_up(w->file_bytes, BLOB_ALIGNMENT) - w->file_bytes));
    }
    *header = (struct file_header){
        .version = FORMAT_VERSION, .file_bytes = w->file_bytes, .weights_offset = offset};
    memcpy(header->magic, RVG_ARCHIVE_MAGIC, sizeof header->magic);
    memcpy(header + 1, index.out.items, index.out.count);
    header->weights_checksum = checksum_of_spans(w->spans.items + 1, w->spans.count - 1);
    header->index_checksum = index_checksum(header);
    return RVG_OK;
}

static rvg_status join_spans(const struct writer *w, rvg_data **file)
{
    RVG_TRY(rvg_data_create(&w->arena.allocator, NULL, w->file_bytes, file));
    char *end = rvg_data_bytes(*file);

    FOR_EACH (const struct byte_span, span, w->spans)
        end = (char *)memcpy(end, span->content, span->bytes) + span->bytes;
    return RVG_OK;
}

static rvg_status write_spans(FILE *out, const void *writer)
{
    FOR_EACH (const struct byte_span, span, ((const struct writer *)writer)->spans)
        fwrite(span->content, 1, span->bytes, out);
    return RVG_OK;
}

/* To `file`, or without one to `path`. */
static rvg_status write_entries(const rvg_allocator *allocator, const struct entry_draft *entries,
                                size_t count, const char *path, rvg_data **file)
{
    const rvg_allocator *table_allocator = allocator;
    struct writer w = {arena_make(allocator), .constants = {&w.arena}};
    rvg_status status = lay_out(&w, entries, count);

    if (status == RVG_OK)
        status = file ? join_spans(&w, file) : rvg_save_file(path, write_spans, &w);
    HASH_CLEAR(hh, w.contents);
    arena_free(&w.arena);
    return status;
}

rvg_status archive_write(const rvg_allocator *allocator, const struct entry_draft *entries,
                         size_t count, rvg_data **file)
{
    return write_entries(allocator, entries, count, NULL, file);
}

rvg_status archive_write_file(const rvg_allocator *allocator, const struct entry_draft *entries,
                              size_t count, const char *path)
{
    return write_entries(allocator, entries, count, path, NULL);
}

static rvg_status write_data(FILE *out, const void *data)
{
    fwrite(rvg_data_bytes(data), 1, rvg_data_size(data), out);
    return RVG_OK;
}

rvg_status save_data(const rvg_data *file, const char *path)
{
    return rvg_save_file(path, write_data, file);
}

rvg_status rvg_archive_save(const rvg_archive *archive, const char *path)
{
    if (!archive)
        return RVG_FAIL(RVG_INVALID, "rvg_archive_save: the archive is null");
    return save_data(archive->info.data, path);
}
