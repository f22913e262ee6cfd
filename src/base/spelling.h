/* Finding the valid word that is nearest to a misspelt one. Built on the public API alone. */
#ifndef BASE_SPELLING_H
#define BASE_SPELLING_H

#include <graph/status.h>
#include <stddef.h>

/* Start with {word}, then offer each valid word. */
struct spelling {
    const char *word, *nearest;
    size_t distance;
};

void spelling_offer(struct spelling *spelling, const char *valid);

/* Sets the message "unknown WHAT 'word'; the nearest is 'nearest'". */
void spelling_report(const struct spelling *spelling, const char *what);

static inline rvg_status spelling_fail(const struct spelling *spelling, const char *what)
{
    spelling_report(spelling, what);
    return RVG_INVALID;
}

#endif
