/* Memory for generated code: writable, then executable, never both. */
#ifndef CPU_RV64_ASM_CODE_MEMORY_H
#define CPU_RV64_ASM_CODE_MEMORY_H

#include <graph/status.h>
#include <stddef.h>

/* Writable pages; release them with munmap. */
rvg_status code_memory_map(size_t bytes, void **memory);

/* Makes the pages executable, and their content visible to every core's instruction fetch. */
rvg_status code_memory_seal(void *memory, size_t bytes);

#endif
