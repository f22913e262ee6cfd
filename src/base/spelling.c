#include "base/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "base/util.h"

enum { COMPARED_LETTERS = 64 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Letters inserted, dropped, changed or swapped, whatever their case. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, COMPARED_LETTERS), columns = strnlen(b, COMPARED_LETTERS);
    unsigned char cost[COMPARED_LETTERS + 1][COMPARED_LETTERS + 1];

    for (size_t i = 0; i <= rows; i++)
        for (size_t j = 0; j <= columns; j++) {
            size_t least = i + j;

            if (i && j)
                least = min_of(cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]),
                               min_of(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                least = min_of(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = least;
        }
    return cost[rows][columns];
}

void spelling_offer(struct spelling *spelling, const char *valid)
{
    size_t distance = edit_distance(spelling->word, valid);

    /* "Conv" is nearer to "Convolution" than to "Cos". */
    if (distance > 1 && strlen(spelling->word) > 2 && strcasestr(valid, spelling->word))
        distance = 1;
    if (!spelling->nearest || distance < spelling->distance) {
        spelling->nearest = valid;
        spelling->distance = distance;
    }
}

void spelling_report(const struct spelling *spelling, const char *what)
{
    if (spelling->nearest)
        rvg_set_error("unknown %s '%.80s'; the nearest is '%s'", what, spelling->word,
                      spelling->nearest);
    else
        rvg_set_error("unknown %s '%.80s'; there are none here", what, spelling->word);
}
