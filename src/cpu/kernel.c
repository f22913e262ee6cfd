#include "cpu/kernel.h"

#include <string.h>
#include <sys/mman.h>

#include "base/util.h"
#include "cpu/rv64/asm/assembler.h"
#include "cpu/rv64/asm/code_memory.h"

static size_t mapped_bytes(const struct generated_kernel *generated)
{
    return round_up(generated->word_count * sizeof *generated->words, KERNEL_ALIGNMENT);
}

rvg_status kernel_set_map(struct kernel_set *set)
{
    size_t bytes = 0;

    FOR_EACH (const struct generated_kernel, generated, set->generated)
        bytes += mapped_bytes(generated);
    if (!bytes)
        return RVG_OK;
    RVG_TRY(code_memory_map(bytes, &set->mapping));
    set->mapping_bytes = bytes;
    char *code = set->mapping;

    FOR_EACH (const struct generated_kernel, generated, set->generated) {
        memcpy(code, generated->words, generated->word_count * sizeof *generated->words);
        memcpy(&generated->kernel->entry, &code, sizeof code);
        code += mapped_bytes(generated);
    }
    return code_memory_seal(set->mapping, bytes);
}

void kernel_set_unmap(struct kernel_set *set)
{
    if (set->mapping)
        munmap(set->mapping, set->mapping_bytes);
    set->mapping = NULL;
    set->mapping_bytes = 0;
}

static const uint32_t *linked_twin(const struct generated_kernel *generated,
                                   const struct linked_kernels *linked)
{
    FOR_EACH (const struct linked_kernel, twin, *linked)
        if (twin->word_count == generated->word_count &&
            memcmp(twin->words, generated->words, twin->word_count * sizeof *twin->words) == 0)
            return twin->words;
    return NULL;
}

rvg_status kernel_set_link(struct kernel_set *set, const struct linked_kernels *linked)
{
    FOR_EACH (const struct generated_kernel, generated, set->generated) {
        const uint32_t *code = linked_twin(generated, linked);

        if (!code)
            return RVG_FAIL(RVG_INVALID, "kernel %s was not linked into this program",
                            generated->name);
        memcpy(&generated->kernel->entry, &code, sizeof code);
    }
    return RVG_OK;
}
