/* A folder of compiled programs, each in a file named by a digest of all that went into it.
 * Files appear by renaming and never change, so processes need no lock. A file that is missing,
 * damaged or cannot be written costs only time. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/runtime/load.h"
#include "archive/write.h"
#include "graph/copy.h"

#define DEFAULT_LIMIT_BYTES (UINT64_C(4) << 30)

enum { NAME_DIGITS = 32 };

struct cache_folder {
    struct program_store store;
    struct arena arena;
    const char *path;
    uint64_t limit_bytes;
};

static void put_ids(struct encoder *e, const rvg_id *ids, size_t count)
{
    put_number(e, count);
    for (size_t i = 0; i < count; i++)
        put_number(e, ids[i]);
}

static rvg_status digest_request(struct arena *arena, const struct lowering_request *request,
                                 rvg_digest *digest)
{
    const rvg_graph *graph = request->graph;
    struct encoder e = {arena};

    put_text(&e, source_fingerprint);
    put_text(&e, target_format(&request->target).text);
    source_write_options(&e, request);
    put_ids(&e, request->port_ids, request->port_ids ? graph->inputs.count + graph->ends.count : 0);
    put_number(&e, request->first_partition);
    put_number(&e, request->partition_count);
    for (size_t i = 0; i < request->partition_count; i++)
        put_ids(&e, request->partitions[i].items, request->partitions[i].count);
    RVG_TRY(graph_key_append(&e, graph, request->outputs));
    *digest = rvg_digest_of(e.out.items, e.out.count);
    return RVG_OK;
}

static rvg_status fetch(const char *path, rvg_context *context, struct executable **executable)
{
    rvg_archive *archive;

    RVG_TRY(rvg_archive_open(&context->allocator, path, 0, &archive));
    rvg_status status = load_compiled(archive, 0, context, executable);

    rvg_archive_close(archive);
    if (status == RVG_OK)
        utimensat(AT_FDCWD, path, NULL, 0); /* its time tells when it was last used */
    return status;
}

struct cached_file {
    const char *name;
    uint64_t bytes;
    struct timespec used;
};

/* Partial files that a killed process left count too. Nothing else in the folder is touched. */
static bool is_ours(const char *name)
{
    const char *suffix = name + strspn(name, "0123456789abcdef");

    return suffix - name == NAME_DIGITS &&
           (strcmp(suffix, ".rvg") == 0 || fnmatch(".rvg.*.part", suffix, 0) == 0);
}

static int compare_newest_first(const void *left, const void *right)
{
    struct timespec a = ((const struct cached_file *)left)->used,
                    b = ((const struct cached_file *)right)->used;

    if (a.tv_sec != b.tv_sec)
        return a.tv_sec < b.tv_sec ? 1 : -1;
    return (a.tv_nsec < b.tv_nsec) - (a.tv_nsec > b.tv_nsec);
}

/* NOLINTBEGIN(clang-analyzer-unix.StdCLibraryFunctions): dirfd of an open folder cannot fail */
static rvg_status remove_oldest(struct arena *arena, DIR *listing, uint64_t limit_bytes)
{
    VEC(struct cached_file) files = {0};
    uint64_t kept_bytes = 0;
    struct stat facts;

    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (!is_ours(entry->d_name) || fstatat(dirfd(listing), entry->d_name, &facts, 0) != 0)
            continue;
        struct cached_file file = {arena_printf(arena, "%s", entry->d_name), facts.st_size,
                                   facts.st_mtim};

        RVG_TRY(ALLOCATED(file.name));
        RVG_TRY(PUSH(arena, files, file));
    }
    if (files.items)
        qsort(files.items, files.count, sizeof *files.items, compare_newest_first);
    FOR_EACH (const struct cached_file, file, files) {
        kept_bytes += file->bytes;
        if (kept_bytes > limit_bytes)
            unlinkat(dirfd(listing), file->name, 0);
    }
    return RVG_OK;
}
/* NOLINTEND(clang-analyzer-unix.StdCLibraryFunctions) */

static rvg_status trim(struct arena *arena, const struct cache_folder *folder)
{
    DIR *listing = opendir(folder->path);

    if (!listing)
        return RVG_FAIL(RVG_SYSTEM_ERROR, "cannot list %s: %s", folder->path, strerror(errno));
    rvg_status status = remove_oldest(arena, listing, folder->limit_bytes);

    closedir(listing);
    return status;
}

static rvg_status keep(struct arena *arena, const struct cache_folder *folder, const char *path,
                       struct executable *executable)
{
    rvg_data *file;

    RVG_TRY(archive_write(&arena->allocator, &(struct entry_draft){executable}, 1, &file));
    rvg_status status = rvg_data_size(file) <= folder->limit_bytes
                            ? save_data(file, path)
                            : RVG_FAIL(RVG_UNSUPPORTED, "the program is larger than the limit");

    rvg_data_release(file);
    return status == RVG_OK ? trim(arena, folder) : status;
}

static rvg_status fetch_or_lower(struct arena *arena, const struct cache_folder *folder,
                                 const struct lowering_request *request,
                                 struct executable **executable)
{
    const struct log *log = &request->context->log;
    rvg_digest digest;
    const char *path;

    RVG_TRY(digest_request(arena, request, &digest));
    RVG_TRY(ALLOCATED(path = arena_printf(arena, "%s/%016" PRIx64 "%016" PRIx64 ".rvg",
                                          folder->path, digest.high, digest.low)));
    if (fetch(path, request->context, executable) == RVG_OK) {
        log_line(log, LOG_DECISIONS, "cache folder: hit: %s", path);
        return RVG_OK;
    }
    log_line(log, LOG_DECISIONS, "cache folder: miss: %s", rvg_last_error());
    RVG_TRY(lower(request, executable));
    if (keep(arena, folder, path, *executable) != RVG_OK)
        log_line(log, LOG_DECISIONS, "cache folder: not kept: %s", rvg_last_error());
    return RVG_OK;
}

static rvg_status lower_cached(struct program_store *store, const struct lowering_request *request,
                               struct executable **executable)
{
    struct arena arena = arena_make(&request->context->allocator);
    rvg_status status = fetch_or_lower(&arena, (struct cache_folder *)store, request, executable);

    arena_free(&arena);
    return status;
}

static void destroy(void *self)
{
    arena_free(&((struct cache_folder *)self)->arena);
}

/* Others who could write to the folder could change the weights, so a new one is private. */
static rvg_status make_folder(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    if (mkdir(path, S_IRWXU) != 0 && errno != EEXIST)
        return RVG_FAIL(RVG_SYSTEM_ERROR, "cannot make it: %s", strerror(errno));
    return RVG_OK;
}

/* The path is made absolute, since the process may change its directory. */
static rvg_status settle_path(struct cache_folder *folder, const char *given)
{
    char resolved[PATH_MAX], *copy;
    struct stat facts;

    RVG_TRY(ALLOCATED(copy = arena_printf(&folder->arena, "%s", given)));
    RVG_TRY(make_folder(copy));
    if (!realpath(given, resolved) || stat(resolved, &facts) != 0)
        return RVG_FAIL(RVG_SYSTEM_ERROR, "%s", strerror(errno));
    if (!S_ISDIR(facts.st_mode))
        return RVG_FAIL(RVG_INVALID, "it is not a folder");
    return ALLOCATED(folder->path = arena_printf(&folder->arena, "%s", resolved));
}

rvg_status rvg_context_use_cache_folder(rvg_context *context, const char *folder,
                                        uint64_t limit_bytes)
{
    if (!context || !folder || !*folder)
        return RVG_FAIL(RVG_INVALID, "a cache folder needs a context and a path");
    struct arena arena = arena_make(&context->allocator);
    struct cache_folder *made;

    RVG_TRY(NEW(&arena, made, 1));
    *made = (struct cache_folder){{.lower = lower_cached},
                                  arena,
                                  .limit_bytes = limit_bytes ? limit_bytes : DEFAULT_LIMIT_BYTES};
    shared_init(&made->store.shared, destroy);
    rvg_status status = settle_path(made, folder);

    if (status != RVG_OK) {
        destroy(made);
        rvg_locate_error("cache folder %s", folder);
        return status;
    }
    shared_release(context->store);
    context->store = &made->store;
    return RVG_OK;
}
