/* Pairs of names such as "present*" and "past*". Built on the C library alone. */
#ifndef BASE_WILDCARD_H
#define BASE_WILDCARD_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { PARTNER_BYTES = 4096 };

/* Whether `name` matches `pattern`. If so, this writes the name that `partner_pattern` then stands
 * for. Where both patterns have a '*', the first of each stands for the same text, of any length.
 */
static inline bool find_partner(const char *pattern, const char *name, const char *partner_pattern,
                                char partner[PARTNER_BYTES])
{
    const char *star = strchr(pattern, '*'), *partner_star = strchr(partner_pattern, '*');

    if (!star || !partner_star) {
        snprintf(partner, PARTNER_BYTES, "%s", partner_pattern);
        return strcmp(pattern, name) == 0;
    }
    size_t before = star - pattern, after = strlen(star + 1), length = strlen(name);

    if (length < before + after || strncmp(name, pattern, before) != 0 ||
        strcmp(name + length - after, star + 1) != 0)
        return false;
    snprintf(partner, PARTNER_BYTES, "%.*s%.*s%s", (int)(partner_star - partner_pattern),
             partner_pattern, (int)(length - before - after), name + before, partner_star + 1);
    return true;
}

#endif
