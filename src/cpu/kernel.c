#include "cpu/kernel.h"

#include <inttypes.h>
#include <limits.h>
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

/* The position that the instruction at `position` branches to, or -1. */
static int64_t branch_target(const struct instruction *instruction, int64_t position)
{
    int64_t bytes;

    return instruction_displacement(instruction, &bytes)
               ? position + bytes / (int64_t)sizeof(uint32_t)
               : -1;
}

/* Labels are numeric, which an assembler lets the next kernel use again. */
static void list_kernel(const struct generated_kernel *generated, FILE *out)
{
    unsigned char is_target[MAX_KERNEL_WORDS / CHAR_BIT + 1] = {0};
    int64_t count = generated->word_count;
    struct instruction instruction;

    for (int64_t i = 0; i < count; i++) {
        instruction_decode(generated->words[i], &instruction);
        int64_t target = branch_target(&instruction, i);

        if (target >= 0 && target < count)
            is_target[target / CHAR_BIT] |= 1 << target % CHAR_BIT;
    }
    fprintf(out, "# kernel %s\n", generated->name);
    for (int64_t i = 0; i < count; i++) {
        char label[24];

        instruction_decode(generated->words[i], &instruction);
        int64_t target = branch_target(&instruction, i);

        snprintf(label, sizeof label, "%" PRId64 "%c", target, target > i ? 'f' : 'b');
        if (is_target[i / CHAR_BIT] >> i % CHAR_BIT & 1)
            fprintf(out, "%" PRId64 ":\n", i);
        fprintf(out, "    %s\n", instruction_format(&instruction, label).text);
    }
}

void kernel_set_list(const struct kernel_set *set, FILE *out)
{
    FOR_EACH (const struct generated_kernel, generated, set->generated)
        list_kernel(generated, out);
}
