#include "output.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

rvg_status flush_file(FILE *file)
{
    return fflush(file) == 0 && !ferror(file) ? RVG_OK
                                              : RVG_FAIL(RVG_SYSTEM_ERROR, "%s", strerror(errno));
}

void print_plain(FILE *file, const char *text)
{
    for (; *text; text++)
        fputc(iscntrl((unsigned char)*text) && *text != '\n' ? '?' : *text, file);
}

void print_note(FILE *file, const char *text, const char *more)
{
    fputs("rvgraph: note: ", file);
    print_plain(file, text);
    print_plain(file, more);
    fputc('\n', file);
}
