/* An archive as assembly and a C header. Instructions are written as numbers, so the assembler need
 * not know the V extension. */
#include <graph/file.h>
#include <inttypes.h>
#include <string.h>

#include "archive/runtime/load.h"
#include "base/hash_table.h"

enum { WORDS_PER_LINE = 8 };

struct distinct_kernel {
    UT_hash_handle hh;
    const struct generated_kernel *generated;
};

struct listing {
    struct arena arena;
    const rvg_archive *archive;
    const char *symbol;
    VEC(struct executable *) executables;
    struct distinct_kernel *kernels; /* by their words, in the order they were met */
};

static rvg_status add_kernel(struct listing *l, const struct generated_kernel *generated)
{
    const rvg_allocator *table_allocator = &l->arena.allocator;
    size_t bytes = generated->word_count * sizeof *generated->words;
    struct distinct_kernel *kernel;

    HASH_FIND(hh, l->kernels, generated->words, bytes, kernel);
    if (kernel)
        return RVG_OK;
    RVG_TRY(NEW(&l->arena, kernel, 1));
    kernel->generated = generated;
    HASH_ADD_KEYPTR(hh, l->kernels, generated->words, bytes, kernel);
    return HASH_ADDED(kernel);
}

static rvg_status add_kernels_of(struct listing *l, const struct executable *executable)
{
    FOR_EACH (const struct step, step, executable->steps)
        if (step->primitive)
            FOR_EACH (const struct generated_kernel, generated,
                      step->primitive->plan.kernels.generated)
                RVG_TRY(add_kernel(l, generated));
    return executable->one_row ? add_kernels_of(l, executable->one_row) : RVG_OK;
}

static rvg_status gather_kernels(struct listing *l, rvg_context *context)
{
    for (size_t entry = 0; entry < l->archive->info.entry_count; entry++) {
        RVG_TRY(PUSH(&l->arena, l->executables, NULL));
        RVG_TRY(load_compiled(l->archive, entry, context, &l->executables.items[entry]));
        RVG_TRY(add_kernels_of(l, l->executables.items[entry]));
    }
    return RVG_OK;
}

static bool is_among(char c, const char *others)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           strchr(others, c);
}

/* Inside a comment, of C or of assembly, and unable to end it. */
static void write_remark(FILE *out, const char *text)
{
    for (; *text; text++)
        fputc(is_among(*text, " _.:,/-+[]()") ? *text : '_', out);
}

static void write_origin(FILE *out, const rvg_archive *archive)
{
    fprintf(out, "/* Made by rvgraph %s for ", rvg_version());
    write_remark(out, archive->info.target);
    fputs(". Link it with librvgraph_runtime of that release. */\n", out);
}

static void write_kernels(FILE *out, const struct listing *l)
{
    size_t number = 0;

    fputs("\t.option norelax\n\t.text\n", out);
    for (const struct distinct_kernel *each = l->kernels; each; each = each->hh.next, number++) {
        const struct generated_kernel *kernel = each->generated;

        fprintf(out, "\n\t.balign %d\n\t.type %s_kernel_%zu, @function\n%s_kernel_%zu: /* ",
                KERNEL_ALIGNMENT, l->symbol, number, l->symbol, number);
        write_remark(out, kernel->name);
        fputs(" */", out);
        for (size_t i = 0; i < kernel->word_count; i++)
            fprintf(out, "%s0x%08" PRIx32, i % WORDS_PER_LINE ? "," : "\n\t.word ",
                    kernel->words[i]);
        fprintf(out, "\n\t.size %s_kernel_%zu, %zu\n", l->symbol, number,
                kernel->word_count * sizeof *kernel->words);
    }
}

/* A struct rvg_linked_archive, and its struct linked_kernel items. */
static void write_tables(FILE *out, const struct listing *l)
{
    size_t number = 0;

    fputs("\n\t.section .data.rel.ro, \"aw\"\n\t.balign 8\n.Lkernels:\n", out);
    for (const struct distinct_kernel *each = l->kernels; each; each = each->hh.next)
        fprintf(out, "\t.8byte %s_kernel_%zu, %zu\n", l->symbol, number++,
                each->generated->word_count);
    fprintf(out, "\t.globl %s_archive\n\t.type %s_archive, @object\n\t.size %s_archive, %zu\n",
            l->symbol, l->symbol, l->symbol, sizeof(struct rvg_linked_archive));
    fprintf(out, "%s_archive:\n\t.8byte .Lfile, %zu, .Lkernels, %zu\n", l->symbol,
            rvg_data_size(l->archive->info.data), number);
}

static rvg_status write_assembly(FILE *out, const void *listing)
{
    const struct listing *l = listing;
    const uint64_t *file = rvg_data_bytes(l->archive->info.data);

    write_origin(out, l->archive);
    write_kernels(out, l);
    write_tables(out, l);
    fprintf(out, "\n\t.section .rodata\n\t.balign %d\n.Lfile:", WEIGHTS_ALIGNMENT);
    for (size_t i = 0; i < rvg_data_size(l->archive->info.data) / sizeof *file; i++)
        fprintf(out, "%s%#" PRIx64, i % WORDS_PER_LINE ? "," : "\n\t.8byte ", file[i]);
    fputs("\n\n\t.section .note.GNU-stack, \"\", @progbits\n", out); /* no executable stack */
    return RVG_OK;
}

static void write_ports(FILE *out, const char *side, const rvg_port *ports, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        fprintf(out, " *   %s %zu: %s ", side, i, rvg_desc_format(&ports[i].desc).text);
        write_remark(out, ports[i].name);
        fputs(";\n", out);
    }
}

static rvg_status write_header(FILE *out, const void *listing)
{
    const struct listing *l = listing;
    const rvg_archive_info *info = &l->archive->info;

    write_origin(out, l->archive);
    fprintf(out, "#ifndef %s_archive_H\n#define %s_archive_H\n\n#include <graph/archive.h>\n\n",
            l->symbol, l->symbol);
    fputs("/* For rvg_linked_archive_load.\n", out);
    for (size_t i = 0; i < info->entry_count; i++) {
        fprintf(out, " * Entry %zu:\n", i);
        write_ports(out, "input", info->entries[i].inputs, info->entries[i].input_count);
        write_ports(out, "output", info->entries[i].outputs, info->entries[i].output_count);
    }
    fprintf(out,
            " */\n#ifdef __cplusplus\nextern \"C\"\n#else\nextern\n#endif\n"
            "const rvg_linked_archive %s_archive;\n\n#endif\n",
            l->symbol);
    return RVG_OK;
}

/* "out/2 net.s" gives "out/2 net.h" and "model_2_net". */
static rvg_status derive_names(struct listing *l, const char *path, const char **header_path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *dot = strrchr(name, '.'), *end = dot ? dot : name + strlen(name);
    bool starts_well = is_among(*name, "") && *name > '9';
    char *symbol;

    if (strcmp(end, ".h") == 0)
        return RVG_FAIL(RVG_INVALID, "%s is the header's name; name the assembly file NAME.s",
                        path);
    RVG_TRY(ALLOCATED(*header_path = arena_printf(&l->arena, "%.*s.h", (int)(end - path), path)));
    RVG_TRY(ALLOCATED(symbol = arena_printf(&l->arena, "%s%.*s", starts_well ? "" : "model_",
                                            (int)(end - name), name)));
    for (char *c = symbol; *c; c++)
        *c = is_among(*c, "") ? *c : '_';
    l->symbol = symbol;
    return RVG_OK;
}

/* The assembly goes first: it is the one that can fill a disk, and then neither file changes. */
static rvg_status save_listing(struct listing *l, rvg_context *context, const char *path)
{
    const char *header_path;

    RVG_TRY(derive_names(l, path, &header_path));
    if (rvg_is_same_file(path, header_path))
        return RVG_FAIL(RVG_INVALID, "%s and its header %s are the same file", path, header_path);
    RVG_TRY(gather_kernels(l, context));
    RVG_TRY(rvg_save_file(path, write_assembly, l));
    return rvg_save_file(header_path, write_header, l);
}

rvg_status rvg_archive_save_assembly(const rvg_archive *archive, const char *path)
{
    if (!archive || !path)
        return RVG_FAIL(RVG_INVALID, "rvg_archive_save_assembly: a pointer is null");
    const rvg_allocator *table_allocator = &archive->arena.allocator;
    struct listing l = {arena_make(table_allocator), archive};
    rvg_context *context;

    RVG_TRY(rvg_context_create(
        &(rvg_context_options){archive->info.target, *table_allocator, .threads = 1}, &context));
    rvg_status status = save_listing(&l, context, path);

    HASH_CLEAR(hh, l.kernels);
    FOR_EACH (struct executable *, executable, l.executables)
        shared_release(*executable);
    arena_free(&l.arena);
    rvg_context_release(context);
    return status;
}
