/* The K1's integer matrix instructions (IME), which QEMU takes for illegal ones. */
#ifndef METER_IME_H
#define METER_IME_H

#include "decode.h"
#include "qemu.h"

static inline bool ime_opcode(uint32_t word)
{
    return bits(word, 6, 0) == 0x2b; /* custom-1 */
}

/* Call before the guest's first instruction runs. */
void ime_start(uint64_t entry, bool faulty);

/* Arranges to run an instruction that is being translated, and returns its cost. */
struct op ime_adopt(struct qemu_insn *insn, uint32_t word);

#endif
