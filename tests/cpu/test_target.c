#include <stdlib.h>

#include "base/util.h"
#include "cpu/rv64/detect.h"
#include "support/test.h"

static void assert_target(struct target target, const char *expected)
{
    struct target_text text = target_format(&target);

    ck_assert_str_eq(text.text, expected);
}

TEST(reads_isa_strings_as_people_write_them)
{
    static const char *const cases[][2] = {
        {"Generic", "generic"},
        {"rv64gcv_zvl128b", "rv64gcv_zvl128b"},
        {" RV64GCV_Zvl256b_Zvfh\r\n", "rv64gcv_zvfh_zvl256b"},
        {"rv64vgzvl512b", "rv64gcv_zvl512b"},
        {"rv64gcv_zvfhmin_zvl1024b_zvl32b", "rv64gcv_zvl1024b"},
        {"rv64i2p1_m2p0_a2p1_f2p2_d2p2_v1p0_zvfh1p0_zvl256b1p0", "rv64gcv_zvfh_zvl256b"},
        {"rv64imafdcv_zicbom_zba_sstc_svpbmt_zvl256b:X60", "rv64gcv_zvl256b:x60"},
        {"rv64gcv_xsmtvdot_zvl256b_zvfh:x60", "rv64gcv_zvfh_zvl256b_xsmtvdot:x60"},
        {"rv64gcv_zvl128b_zvfh_zvfbfwma:c920v2", "rv64gcv_zvfbfwma_zvfh_zvl128b:c920v2"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (int form = 0; form < 2; form++) {
            struct target target;

            ASSERT_OK(target_parse(cases[i][form], &target));
            assert_target(target, cases[i][1]);
        }
    }
}

TEST(refusals_name_the_cause)
{
    static const struct {
        const char *text;
        rvg_status status;
        const char *words;
    } cases[] = {
        {"", RVG_INVALID, "such as rv64gcv_zvl256b"},
        {"rv32gcv_zvl128b", RVG_INVALID, "such as rv64gcv_zvl256b"},
        {"rv64gcv", RVG_INVALID, "no vector length"},
        {"rv64gcv_zvl1024b_xsmtvdot", RVG_UNSUPPORTED, "only with _zvl256b"},
        {"rv64gcv zvl128b", RVG_INVALID, "space"},
        {"rv64gcv-zvl128b", RVG_INVALID, "character 8"},
        {"rv64gcv_zvl200b", RVG_INVALID, "'zvl200b'"},
        {"rv64gcv_zvl256", RVG_INVALID, "'zvl256'"},
        {"rv64gcv_zvl99999999999999999999999b", RVG_INVALID, "not a vector length"},
        {"rv64gcv_vlen256", RVG_INVALID, "does not begin with an extension"},
        {"rv64gcv_zvl256b:k9", RVG_INVALID, "x60"},
        {"rv64gc_zvl128b", RVG_UNSUPPORTED, "lacks the V"},
        {"rv64imacv_zvl128b", RVG_UNSUPPORTED, "part of G"},
        {"rv64gcv0p7_zvl128b", RVG_UNSUPPORTED, "draft"},
        {"rv64gc_xtheadvector", RVG_UNSUPPORTED, "draft"},
        {"rv64gcv_zvl64b", RVG_UNSUPPORTED, "128 to 1024"},
        {"rv64gcv_zvl2048b", RVG_UNSUPPORTED, "128 to 1024"},
    };
    static char long_text[5000];
    struct target target;

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(target_parse(cases[i].text, &target), cases[i].status, cases[i].words);
    memset(long_text, 'v', sizeof long_text - 1);
    ASSERT_FAILS(target_parse(long_text, &target), RVG_INVALID, "longer");
}

TEST(code_runs_where_vlen_is_equal_and_extensions_are_there)
{
    const struct target generic = {0}, plain = {256}, half = {256, EXTENSION_ZVFH, 1};

    ck_assert(target_runs_on(&generic, &half) && target_runs_on(&plain, &half));
    ck_assert(!target_runs_on(&half, &plain) && !target_runs_on(&plain, &generic));
    ck_assert(!target_runs_on(&plain, &(struct target){1024}));
}

static struct vector_report ratified_256(void)
{
    return (struct vector_report){.vl = 32};
}

static struct vector_report ratified_1024(void)
{
    return (struct vector_report){.vl = 128};
}

static struct vector_report ratified_4096(void)
{
    return (struct vector_report){.vl = 512};
}

static struct vector_report draft(void)
{
    return (struct vector_report){.vill = true};
}

static struct vector_report traps(void)
{
    abort();
}

TEST(detection_decides_from_what_the_machine_says)
{
    static const struct {
        struct system_report system;
        struct vector_report (*vsetvli)(void);
        const char *target, *cause;
    } cases[] = {
        {{true, HWPROBE_V | HWPROBE_ZVFH, 0x710, 0x8000000058000001},
         ratified_256,
         "rv64gcv_zvfh_zvl256b:x60"},
        {{true, HWPROBE_V | HWPROBE_ZVFBFWMA, 0x710, 7}, ratified_256, "rv64gcv_zvfbfwma_zvl256b"},
        {{.hwcap_v = true}, ratified_256, "rv64gcv_zvl256b"},
        /* A K1 under Linux 6.1, which has no hwprobe, and 6.6, whose hwprobe knows no Zvfh. */
        {{true, 0, 0x710, 0x8000000058000001}, ratified_256, "rv64gcv_zvfh_zvl256b:x60"},
        {{true, 0x3f, 0x710, 0x8000000058000001}, ratified_256, "rv64gcv_zvfh_zvl256b:x60"},
        {{false, 0, 0x710, 0x8000000058000001}, traps, "generic"},
        /* Linux 6.8.0, with Zvfh and with only Zvfhmin. It clears the bits of what it found absent.
         */
        {{true, 0xfffffff0d8000007}, ratified_256, "rv64gcv_zvfh_zvl256b"},
        {{true, 0xffffffff80000007}, ratified_256, "rv64gcv_zvl256b"},
        /* A later kernel's true answer, with bit 63 and every other that RV64 can have. */
        {{true, 0x9fffbfffffffffff}, ratified_256, "rv64gcv_zvfbfwma_zvfh_zvl256b"},
        /* A K3: on either kind of core, and on both. */
        {{true, HWPROBE_V, 0x710, 0x8000000058000002}, ratified_256, "rv64gcv_zvl256b:x100"},
        {{true, HWPROBE_V, 0x710, 0x8000000041000002}, ratified_1024, "rv64gcv_zvl1024b:a100"},
        {{true, HWPROBE_V, 0x710, HWPROBE_MIXED}, ratified_256, "rv64gcv_zvl256b"},
        {{.hwcap_v = false}, traps, "generic"},
        {{.hwcap_v = true}, draft, "generic", "0.7.1"},
        {{.hwcap_v = true}, ratified_4096, "generic", "vector length"},
        {{.extensions = HWPROBE_V}, traps, "generic", "off"},
        {{true, HWPROBE_V, .vector_disabled = true}, traps, "generic", "off"},
        {{true, HWPROBE_V, .code_denied = true}, traps, "generic", "generated code"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *why = "stale";

        assert_target(target_decide(&cases[i].system, cases[i].vsetvli, &why), cases[i].target);
        ck_assert_msg(cases[i].cause ? why && strstr(why, cases[i].cause) : !why, "case %zu", i);
    }
}

/* Without this, a fault in detection would turn every emulated run into one of portable code. */
TEST(detection_finds_the_emulated_vector_length)
{
    const char *why, *vlen = getenv("VLEN");
    struct target target = target_detect(&why);

    ck_assert(!why || !vlen);
#ifdef __riscv
    ck_assert(!vlen || target.vlen == strtoul(vlen, NULL, 10));
#else
    ck_assert(!target_has_rvv(&target));
#endif
}
