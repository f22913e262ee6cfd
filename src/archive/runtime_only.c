/* What librvgraph_runtime has in place of the compiler, the thread pool and the disassembler. */
#include "archive/runtime/load.h"
#include "cpu/rv64/asm/instruction.h"

const bool has_thread_pool = false;

rvg_status thread_pool_start(const rvg_allocator *allocator, struct workers *workers)
{
    (void)allocator;
    return RVG_FAIL(RVG_UNSUPPORTED,
                    "%d threads: librvgraph_runtime starts none, so give it a parallel_for",
                    workers->count);
}

void thread_pool_stop(const rvg_allocator *allocator, struct workers *workers)
{
    (void)allocator, (void)workers;
}

struct instruction_text instruction_format(const struct instruction *instruction, const char *label)
{
    struct instruction_text out;

    (void)label;
    snprintf(out.text, sizeof out.text, "opcode %d", instruction->opcode);
    return out;
}

void kernel_set_list(const struct kernel_set *set, FILE *out)
{
    FOR_EACH (const struct generated_kernel, kernel, set->generated) {
        fprintf(out, "# kernel %s\n", kernel->name);
        for (size_t i = 0; i < kernel->word_count; i++)
            fprintf(out, "    .word 0x%08x\n", (unsigned)kernel->words[i]);
    }
}

rvg_status compile_again(const rvg_archive *archive, size_t entry, rvg_context *context,
                         struct executable **executable)
{
    (void)archive, (void)entry, (void)context, (void)executable;
    return RVG_FAIL(RVG_UNSUPPORTED,
                    "%s; librvgraph_runtime cannot compile it again, but 'rvgraph compile' can",
                    rvg_last_error());
}
