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
