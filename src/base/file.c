#include <graph/file.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/input_file.h"
#include "base/util.h"

#define SYSTEM_FAILURE() RVG_FAIL(RVG_SYSTEM_ERROR, "%s", strerror(errno))

static rvg_file_version version_of(const struct stat *facts)
{
    return (rvg_file_version){facts->st_size, facts->st_ino,
                              facts->st_mtim.tv_sec * UINT64_C(1000000000) +
                                  facts->st_mtim.tv_nsec};
}

rvg_status rvg_query_file(const char *path, rvg_file_version *version)
{
    struct input_file file;

    if (!path || !version)
        return RVG_FAIL(RVG_INVALID, "rvg_query_file: a pointer is null");
    RVG_TRY(input_file_open(path, &file));
    *version = version_of(&file.facts);
    input_file_close(&file);
    return RVG_OK;
}

static bool has_version(int descriptor, const rvg_file_version *version)
{
    struct stat facts;

    if (fstat(descriptor, &facts) != 0)
        return false;
    rvg_file_version now = version_of(&facts);

    return memcmp(&now, version, sizeof now) == 0;
}

rvg_status rvg_read_file(const char *path, const rvg_file_version *version, size_t offset,
                         size_t bytes, void *into)
{
    struct input_file file;

    if (!path || !version || !into)
        return RVG_FAIL(RVG_INVALID, "rvg_read_file: a pointer is null");
    RVG_TRY(input_file_open(path, &file));
    rvg_status status = input_file_read(&file, offset, bytes, into);

    if (status == RVG_OK && !has_version(file.descriptor, version))
        status = FILE_CHANGED();
    input_file_close(&file);
    return status;
}

struct job {
    rvg_file_writer *write;
    const void *subject;
};

static rvg_status write_and_close(FILE *file, const struct job *job, bool to_disk)
{
    rvg_status status = job->write(file, job->subject);

    if (status == RVG_OK &&
        (fflush(file) != 0 || ferror(file) || (to_disk && fsync(fileno(file)) != 0)))
        status = SYSTEM_FAILURE();
    return fclose(file) != 0 && status == RVG_OK ? SYSTEM_FAILURE() : status;
}

/* The temporary name is random, since processes in different containers can have the same id. */
static rvg_status replace(const char *path, const struct stat *old, const struct job *job)
{
    char partial[PATH_MAX + 32];
    uint32_t suffix;

    if (getentropy(&suffix, sizeof suffix) != 0)
        return SYSTEM_FAILURE();
    snprintf(partial, sizeof partial, "%s.%08" PRIx32 ".part", path, suffix);
    FILE *file = fopen(partial, "wbxe");

    if (!file)
        return SYSTEM_FAILURE();
    if (old) /* before the content is there; a file system without permissions may refuse */
        fchmod(fileno(file), old->st_mode & ACCESSPERMS);
    rvg_status status = write_and_close(file, job, true);

    if (status == RVG_OK && rename(partial, path) != 0)
        status = SYSTEM_FAILURE();
    if (status != RVG_OK)
        unlink(partial);
    return status;
}

static bool is_same_node(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Where a path leads, even if no file is there yet. */
struct place {
    char path[PATH_MAX]; /* absolute, and with no link but a descriptor's */
    bool is_descriptor;  /* as /dev/stdout and /dev/fd/3 are, by way of /proc */
};

static rvg_status resolve_folder(const char *path, char *folder, struct place *place)
{
    const char *slash = strrchr(path, '/');
    char copy[PATH_MAX];
    struct statfs system;

    snprintf(copy, sizeof copy, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
    if (!realpath(copy, folder))
        return SYSTEM_FAILURE();
    place->is_descriptor = statfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
    if (snprintf(place->path, PATH_MAX, "%s/%s", folder, slash ? slash + 1 : path) >= PATH_MAX)
        return RVG_FAIL(RVG_SYSTEM_ERROR, "%s", strerror(ENAMETOOLONG));
    return RVG_OK;
}

static rvg_status locate(const char *path, struct place *place)
{
    enum { MAX_LINKS = 40 };
    char folder[PATH_MAX], target[PATH_MAX], next[2 * PATH_MAX];

    for (int links = 0; links <= MAX_LINKS; links++, path = next) {
        RVG_TRY(resolve_folder(path, folder, place));
        ssize_t length = readlink(place->path, target, sizeof target - 1);

        if (length <= 0 || place->is_descriptor)
            return RVG_OK;
        snprintf(next, sizeof next, "%s/%.*s", *target == '/' ? "" : folder, (int)length, target);
    }
    return RVG_FAIL(RVG_SYSTEM_ERROR, "%s", strerror(ELOOP));
}

/* The descriptor that the place names, or the standard stream that goes to the file; else -1. */
static int open_descriptor(const struct place *place, const struct stat *file)
{
    int named = place->is_descriptor ? (int)strtol(strrchr(place->path, '/') + 1, NULL, 10) : -1;
    const int candidates[] = {named, STDOUT_FILENO, STDERR_FILENO};
    struct stat facts;

    for (size_t i = 0; i < COUNT_OF(candidates); i++)
        if (candidates[i] >= 0 && fstat(candidates[i], &facts) == 0 && is_same_node(&facts, file) &&
            (fcntl(candidates[i], F_GETFL) & O_ACCMODE) != O_RDONLY)
            return candidates[i];
    return -1;
}

/* Sharing the descriptor's position keeps what was written before, and what is written after. */
static rvg_status write_through(int descriptor, const struct job *job)
{
    if (descriptor == STDOUT_FILENO)
        fflush(stdout);
    int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    FILE *file = copy < 0 ? NULL : fdopen(copy, "wb");
    rvg_status status = file ? write_and_close(file, job, false) : SYSTEM_FAILURE();

    if (!file && copy >= 0)
        close(copy);
    return status;
}

static rvg_status save(const char *path, const struct job *job)
{
    struct place place;
    struct stat old;

    RVG_TRY(locate(path, &place));
    if (stat(place.path, &old) != 0)
        return replace(place.path, NULL, job);
    int descriptor = open_descriptor(&place, &old);

    if (descriptor >= 0)
        return write_through(descriptor, job);
    if (S_ISREG(old.st_mode) && !place.is_descriptor)
        return replace(place.path, &old, job);
    if (S_ISREG(old.st_mode))
        return RVG_FAIL(RVG_INVALID, "it is not a descriptor that this process can write to");
    FILE *file = fopen(place.path, "wbe");

    return file ? write_and_close(file, job, false) : SYSTEM_FAILURE();
}

rvg_status rvg_save_file(const char *path, rvg_file_writer *write, const void *subject)
{
    if (!path || !write)
        return RVG_FAIL(RVG_INVALID, "cannot write a file: its path or its writer is null");
    RVG_TRY_AT(save(path, &(struct job){write, subject}), "cannot write %s", path);
    return RVG_OK;
}

bool rvg_is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    struct place here, there;

    if (!a || !b)
        return false;
    if (stat(a, &first) == 0 && stat(b, &second) == 0)
        return S_ISREG(first.st_mode) && is_same_node(&first, &second);
    return locate(a, &here) == RVG_OK && locate(b, &there) == RVG_OK &&
           strcmp(here.path, there.path) == 0;
}
