/* QEMU ends a block at an instruction it does not know, so by then the guest's registers are in
 * memory. A callback there does the arithmetic, steps the pc and returns to QEMU's main loop
 * before the exception is raised. The guest's code and signals are left alone. */
#include "ime.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "x60.h"

enum { VLENB = VLEN / 8, QEMU_MAX_VLENB = 128, STOPPED = 2 };
enum { VTYPE_SHAPE = 0x3f, E8_M1 = 0 };

/* The head of QEMU 7.2's CPURISCVState. The vector registers are VLENB apart. */
struct state {
    uint64_t x[32], x_high[32], f[32];
    uint8_t v[32 * QEMU_MAX_VLENB];
    uint64_t vxrm, vxsat, vl, vstart, vtype;
    bool vill;
    uint64_t pc;
};

struct matrix_insn {
    uint64_t pc;
    uint32_t word;
    uint8_t vd, vs1, vs2, slide;
    bool a_signed, b_signed;
};

static bool is_faulty;
static size_t state_offset; /* within QEMU's CPU object */
static _Thread_local char *cpu __attribute__((tls_model("initial-exec")));

static _Noreturn void fail(const char *why)
{
    fprintf(stderr, "meter: %s\n", why);
    _exit(STOPPED);
}

void ime_start(uint64_t entry, bool faulty)
{
    char *first = qemu_get_cpu && cpu_loop_exit_noexc ? qemu_get_cpu(0) : NULL;
    size_t size = malloc_usable_size(first);

    is_faulty = faulty;
    for (; first && state_offset + sizeof(struct state) <= size; state_offset += sizeof(uint64_t)) {
        const struct state *s = (const struct state *)(first + state_offset);
        if (s->pc == entry && s->x[0] == 0 && s->x[REG_SP] != 0)
            return;
    }
    fail("the matrix instructions need QEMU 7.2 as Debian builds it");
}

static void report(const struct matrix_insn *m, const char *what)
{
    fprintf(stderr, "meter: instruction 0x%08" PRIx32 " at 0x%" PRIx64 ": %s\n", m->word, m->pc,
            what);
}

static _Noreturn void refuse(const struct matrix_insn *m, const char *why)
{
    report(m, why);
    fail("stopped: what a K1 does with this is not established");
}

static inline void widen(int16_t *to, const uint8_t *from, bool is_signed)
{
    int16_t sign = is_signed ? 0x80 : 0;

    for (int i = 0; i < VLENB; i++)
        to[i] = (from[i] ^ sign) - sign;
}

static inline void multiply(const struct matrix_insn *m, uint8_t *v)
{
    int16_t a[IME_ROWS][IME_DEPTH], b[IME_ROWS][IME_DEPTH];
    uint32_t c[IME_ROWS][IME_ROWS];

    widen((int16_t *)a, v + m->vs1 * VLENB + m->slide * IME_DEPTH, m->a_signed);
    widen((int16_t *)b, v + m->vs2 * VLENB, m->b_signed);
    memcpy(c, v + m->vd * VLENB, sizeof c);
    for (int i = 0; i < IME_ROWS; i++)
        for (int j = 0; j < IME_ROWS; j++) {
            int32_t sum = 0;
            for (int k = 0; k < IME_DEPTH; k++)
                sum += a[i][k] * b[j][k];
            c[i][j] += sum;
        }
    c[IME_ROWS - 1][IME_ROWS - 1] += is_faulty;
    memcpy(v + m->vd * VLENB, c, sizeof c);
}

static void on_matrix(unsigned vcpu, void *data)
{
    const struct matrix_insn *m = data;

    if (!cpu)
        cpu = qemu_get_cpu(vcpu);
    struct state *s = (struct state *)(cpu + state_offset);
    if (s->vill || (s->vtype & VTYPE_SHAPE) != E8_M1 || s->vl != VLENB || s->vstart)
        refuse(m, "vmadot needs e8, m1, vl = 32 and vstart = 0");
    multiply(m, s->v);
    s->pc = m->pc + sizeof m->word;
    cpu_loop_exit_noexc(cpu);
}

static void on_reserved(UNUSED unsigned vcpu, void *m)
{
    refuse(m, "reserved form of vmadot");
}
static void on_overlap(UNUSED unsigned vcpu, void *m)
{
    refuse(m, "vmadot's result overlaps a source");
}
static void on_absent(UNUSED unsigned vcpu, void *m)
{
    report(m, "not on the K1; raising SIGILL");
}

/* Faults wait until the instruction runs: QEMU may translate what it never reaches. */
static plugin_exec_cb *handler(const struct matrix_insn *m)
{
    uint32_t w = m->word;

    if (!bits(w, 31, 31) || bits(w, 28, 27)) /* the K3's additions, or another vendor's */
        return on_absent;
    if (bits(w, 30, 29) != 3 || !bits(w, 25, 25) || m->vd % 2 ||
        (m->slide ? m->slide > 3 : bits(w, 14, 14)))
        return on_reserved;
    return m->vs1 / 2 == m->vd / 2 || m->vs2 / 2 == m->vd / 2 ? on_overlap : on_matrix;
}

struct op ime_adopt(struct qemu_insn *insn, uint32_t w)
{
    struct matrix_insn *m = malloc(sizeof *m);
    unsigned slides = bits(w, 26, 26); /* then the low bit of vs1 is part of the distance */

    if (!m)
        fail("out of memory");
    *m = (struct matrix_insn){.pc = qemu_plugin_insn_vaddr(insn),
                              .word = w,
                              .vd = bits(w, 11, 7),
                              .vs1 = bits(w, 19, 15) & ~slides,
                              .vs2 = bits(w, 24, 20),
                              .slide = slides ? 1 + bits(w, 15, 14) : 0,
                              .a_signed = bits(w, 13, 13),
                              .b_signed = bits(w, 12, 12)};
    qemu_plugin_register_vcpu_insn_exec_cb(insn, handler(m), PLUGIN_CB_NO_REGS, m);
    if (handler(m) != on_matrix)
        return decode(w, 0);
    return (struct op){.unit = U_VALU,
                       .busy = IME_CYCLES,
                       .latency = IME_LATENCY,
                       .vector = true,
                       .vdst = {REG_V0 + m->vd, 2},
                       .vsrc = {{REG_V0 + m->vs1, 1 + slides}, {REG_V0 + m->vs2, 1}}};
}
