/* .rvg files, with their checksums made right so that the damage gets past them. */
#include "archive/runtime/archive.h"
#include "exercise.h"
#include "support/archive_test.h"

static void load(const rvg_archive *archive, rvg_context *context)
{
    rvg_program *program = NULL;

    if (rvg_archive_load(archive, context, rvg_archive_query(archive)->entry_count - 1, &program) ==
        RVG_OK) {
        rvg_explain_program(program, RVG_FORMAT_JSON, nowhere());
        run_if_quick(program);
    }
    rvg_program_destroy(program);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    rvg_archive *archive = NULL;
    rvg_data *file;

    if (rvg_data_create(&modest_allocator, bytes, size, &file) != RVG_OK)
        return 0;
    if (size >= sizeof(struct file_header))
        make_checksums_right(file);
    /* An archive for the other target is compiled again from the graph that it holds. */
    if (rvg_archive_open_data(&modest_allocator, file, 0, &archive) == RVG_OK) {
        load(archive, native_context());
        load(archive, rvv_context());
    }
    rvg_archive_close(archive);
    rvg_data_release(file);
    return 0;
}
