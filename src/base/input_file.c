#include "base/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

rvg_status input_file_open(const char *path, struct input_file *file)
{
    rvg_status status = RVG_OK;

    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not hang */
    if (file->descriptor < 0 || fstat(file->descriptor, &file->facts) != 0)
        status = RVG_FAIL(RVG_SYSTEM_ERROR, "cannot open it: %s", strerror(errno));
    else if (!S_ISREG(file->facts.st_mode))
        status = RVG_FAIL(RVG_INVALID, "it is %s, not a regular file",
                          S_ISDIR(file->facts.st_mode) ? "a folder" : "a pipe or a device");
    if (status != RVG_OK && file->descriptor >= 0)
        input_file_close(file);
    return status;
}

void input_file_close(const struct input_file *file)
{
    close(file->descriptor);
}

/* With small pages, faulting in new memory takes longer than the reading does. */
static void prefer_huge_pages(char *memory, size_t bytes)
{
    enum { HUGE_PAGE = 2 << 20 };
    size_t skipped = -(uintptr_t)memory % HUGE_PAGE;

    if (bytes >= skipped + HUGE_PAGE)
        madvise(memory + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

rvg_status input_file_read(const struct input_file *file, size_t offset, size_t bytes, void *into)
{
    prefer_huge_pages(into, bytes);
    for (size_t done = 0; done < bytes;) {
        ssize_t count =
            pread(file->descriptor, (char *)into + done, bytes - done, (off_t)(offset + done));

        if (count == 0)
            return FILE_CHANGED();
        if (count < 0 && errno != EINTR)
            return RVG_FAIL(RVG_SYSTEM_ERROR, "cannot read it: %s", strerror(errno));
        done += count < 0 ? 0 : count;
    }
    return RVG_OK;
}
