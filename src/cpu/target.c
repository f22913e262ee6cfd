#include "cpu/target.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/runtime_size.h"
#include "base/util.h"
#include "cpu/rv64/cores.h"

enum { MAX_ISA_LENGTH = 2047 };

static const struct {
    const char *name;
    enum extension bit;
} extensions[] = {
    {"zvfbfwma", EXTENSION_ZVFBFWMA}, {"zvfh", EXTENSION_ZVFH}, {"xsmtvdot", EXTENSION_XSMTVDOT}};

/* What an ISA string has said so far. */
struct isa {
    uint32_t letters;
    uint32_t extensions;
    uint64_t vlen;
    bool draft_vector;
};

static uint32_t letter_set(const char *letters)
{
    uint32_t set = 0;

    for (; *letters; letters++)
        set |= 1u << (*letters - 'a');
    return set;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Skips a version such as "2" or "1p0". */
static const char *after_version(const char *text)
{
    static const char digits[] = "0123456789";
    const char *end = text + strspn(text, digits);

    return end > text && end[0] == 'p' && is_digit(end[1]) ? end + 1 + strspn(end + 1, digits)
                                                           : end;
}

/* An extension that the kernels do not use is ignored, so a line of /proc/cpuinfo can be pasted. */
static rvg_status read_long_name(const char *word, struct isa *isa)
{
    if (strncmp(word, "zvl", 3) == 0) {
        char *end;
        uint64_t bits = strtoull(word + 3, &end, 10);

        if (!is_digit(word[3]) || *end != 'b' || *after_version(end + 1) || bits < 32 ||
            (bits & (bits - 1)))
            return RVG_FAIL(RVG_INVALID, "'%s' is not a vector length such as zvl256b", word);
        isa->vlen = bits > isa->vlen ? bits : isa->vlen;
    }
    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        size_t length = strlen(extensions[i].name);

        if (strncmp(word, extensions[i].name, length) == 0 && !*after_version(word + length))
            isa->extensions |= extensions[i].bit;
    }
    isa->draft_vector |= strncmp(word, "xtheadvector", strlen("xtheadvector")) == 0;
    return RVG_OK;
}

/* Single letters, and then perhaps one long name. */
static rvg_status read_word(const char *word, struct isa *isa)
{
    for (; *word; word = after_version(word + 1)) {
        if (strchr("sxz", *word))
            return read_long_name(word, isa);
        if (!strchr("iegmafdqcbvhu", *word))
            return RVG_FAIL(RVG_INVALID, "'%s' does not begin with an extension", word);
        isa->letters |= *word == 'g' ? letter_set("imafd") : 1u << (*word - 'a');
        isa->draft_vector |= word[0] == 'v' && word[1] == '0';
    }
    return RVG_OK;
}

static rvg_status read_core(const char *name, struct target *target)
{
    struct target_text known = {""};

    for (uint32_t core = 1; core_row(core); core++) {
        size_t used = strlen(known.text);

        if (strcmp(name, core_row(core)->name) == 0) {
            target->core = core;
            return RVG_OK;
        }
        snprintf(known.text + used, sizeof known.text - used, " %s", core_row(core)->name);
    }
    return RVG_FAIL(RVG_INVALID, "'%s' is not a known core; leave it out, or name one of:%s", name,
                    known.text);
}

static rvg_status check_isa(const struct isa *isa)
{
    if (isa->draft_vector)
        return RVG_FAIL(RVG_UNSUPPORTED, "it has a draft of RVV, not 1.0; use generic");
    if (!(isa->letters & letter_set("v")))
        return RVG_FAIL(RVG_UNSUPPORTED, "it lacks the V extension; use generic");
    if (letter_set("imafd") & ~isa->letters)
        return RVG_FAIL(RVG_UNSUPPORTED, "it lacks part of G (imafd), which the kernels use");
    if (!isa->vlen)
        return RVG_FAIL(RVG_INVALID, "it gives no vector length; add one such as _zvl256b");
    if (!vlen_is_supported(isa->vlen))
        return RVG_FAIL(RVG_UNSUPPORTED, "the vector length is not from %d to %d bits", MIN_VLEN,
                        MAX_VLEN);
    if (isa->extensions & EXTENSION_XSMTVDOT && isa->vlen != IME_VLEN)
        return RVG_FAIL(RVG_UNSUPPORTED, "xsmtvdot is used only with _zvl%db; leave it out",
                        IME_VLEN);
    return RVG_OK;
}

/* The text is in lower case, and is cut up. */
OUT_OF_LINE static rvg_status read_isa(char *text, struct target *target)
{
    struct isa isa = {0};
    char *core = strchr(text, ':'), *rest = text + 4;

    if (strncmp(text, "rv64", 4) != 0)
        return RVG_FAIL(RVG_INVALID,
                        "expected native, generic or an ISA string such as rv64gcv_zvl256b");
    if (core) {
        *core = '\0';
        RVG_TRY(read_core(core + 1, target));
    }
    while (rest)
        RVG_TRY(read_word(strsep(&rest, "_"), &isa));
    RVG_TRY(check_isa(&isa));
    target->vlen = isa.vlen;
    target->extensions = isa.extensions;
    return RVG_OK;
}

static rvg_status read_target(const char *text, struct target *target)
{
    static const char blanks[] = " \t\r\n";
    char lower[MAX_ISA_LENGTH + 1] = "";

    text += strspn(text, blanks);
    size_t length = strcspn(text, blanks);

    if (length > MAX_ISA_LENGTH)
        return RVG_FAIL(RVG_INVALID, "it is longer than %d characters", MAX_ISA_LENGTH);
    if (text[length + strspn(text + length, blanks)])
        return RVG_FAIL(RVG_INVALID, "it holds a space; join extensions with '_'");
    for (size_t i = 0; i < length; i++) {
        lower[i] = text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i];
        if (!strchr("abcdefghijklmnopqrstuvwxyz0123456789_:", lower[i]))
            return RVG_FAIL(RVG_INVALID, "character %zu is not a letter, a digit, '_' or ':'",
                            i + 1);
    }
    return strcmp(lower, "generic") == 0 ? RVG_OK : read_isa(lower, target);
}

rvg_status target_parse(const char *text, struct target *target)
{
    struct target parsed = {0};

    RVG_TRY_AT(read_target(text, &parsed), "target '%.80s'", text);
    *target = parsed;
    return RVG_OK;
}

const char *extension_name(enum extension extension)
{
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (extensions[i].bit == extension)
            return extensions[i].name;
    return NULL;
}

static char *append_extensions(char *end, const struct target *target, char initial)
{
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (target->extensions & extensions[i].bit && extensions[i].name[0] == initial)
            end = stpcpy(stpcpy(end, "_"), extensions[i].name);
    return end;
}

struct target_text target_format(const struct target *target)
{
    struct target_text out = {"generic"};

    if (!target_has_rvv(target))
        return out;
    char *end = append_extensions(stpcpy(out.text, "rv64gcv"), target, 'z');

    end += snprintf(end, out.text + sizeof out.text - end, "_zvl%ub", target->vlen);
    end = append_extensions(end, target, 'x');
    if (target->core)
        stpcpy(stpcpy(end, ":"), target_core(target)->name);
    return out;
}

/* Tiles and packed weights are laid out for one VLEN, so a longer one does not do. */
bool target_runs_on(const struct target *target, const struct target *host)
{
    return !target_has_rvv(target) ||
           (target->vlen == host->vlen && !(target->extensions & ~host->extensions));
}
