/* Runs a compiled file with librvgraph_runtime alone, as a program on a board would.
 * usage: client MODEL.rvg INPUT... OUTPUT...
 * The files hold bare elements. The inputs' shapes are fixed, and each output's is printed. */
#include <graph/rvgraph.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_PORTS = 8 };

static void require(bool holds, const char *why)
{
    if (holds)
        return;
    fprintf(stderr, "client: %s\n", why);
    exit(1);
}

static void check(rvg_status status)
{
    require(status == RVG_OK, rvg_last_error());
}

static void transfer(const char *path, void *memory, size_t bytes, bool writes)
{
    FILE *file = fopen(path, writes ? "wb" : "rb");

    require(file &&
                (writes ? fwrite(memory, 1, bytes, file) : fread(memory, 1, bytes, file)) == bytes,
            path);
    require(fclose(file) == 0, path);
}

static void execute(const rvg_program *program, char **paths, size_t count)
{
    const rvg_program_info *info = rvg_program_query(program);
    size_t inputs = info->input_count;
    rvg_tensor_desc shapes[MOST_PORTS];
    void *buffers[MOST_PORTS] = {0};

    require(count == inputs + info->output_count && count <= MOST_PORTS,
            "give a file for each port");
    for (size_t i = 0; i < count; i++) {
        size_t bytes =
            rvg_desc_bytes(i < inputs ? &info->inputs[i].desc : &info->outputs[i - inputs].desc);

        require((buffers[i] = malloc(bytes + 1)), "out of memory");
        if (i < inputs)
            transfer(paths[i], buffers[i], bytes, false);
    }
    check(rvg_program_execute_for_shapes(program, NULL, (const void *const *)buffers,
                                         buffers + inputs, NULL, NULL, &(rvg_outcome){shapes}));
    for (size_t i = 0; i < count; i++) {
        if (i >= inputs) {
            transfer(paths[i], buffers[i], rvg_desc_bytes(&shapes[i - inputs]), true);
            puts(rvg_desc_format(&shapes[i - inputs]).text);
        }
        free(buffers[i]);
    }
}

int main(int argc, char **argv)
{
    rvg_context *context;
    rvg_archive *archive;
    rvg_program *program;

    require(argc > 1, "usage: client MODEL.rvg INPUT... OUTPUT...");
    check(rvg_context_create(&(rvg_context_options){.threads = 1}, &context));
    check(rvg_archive_open(NULL, argv[1], 0, &archive));
    check(rvg_archive_load(archive, context, 0, &program));
    execute(program, argv + 2, (size_t)argc - 2);
    rvg_program_destroy(program);
    rvg_archive_close(archive);
    rvg_context_release(context);
    return 0;
}
