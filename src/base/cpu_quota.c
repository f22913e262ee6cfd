#include "base/cpu_quota.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/runtime_size.h"
#include "base/util.h"

/* A mounted hierarchy of cgroups. */
struct mount {
    const char *root; /* the cgroup that is seen at the mount point; a container hides the rest */
    const char *point;
    bool is_v2;
};

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];

    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

/* The number that is a file's first or second word. A word such as "max", or no file, gives 0. */
static int64_t read_number(const char *folder, const char *name, bool second)
{
    FILE *file = open_in(folder, name);
    char text[64], *rest = text;

    if (!file)
        return 0;
    if (!fgets(text, sizeof text, file))
        *text = '\0';
    fclose(file);
    int64_t first = strtol(text, &rest, 10);

    return second ? strtol(rest, NULL, 10) : first;
}

OUT_OF_LINE static int64_t quota_in(const char *folder, bool is_v2)
{
    int64_t quota = read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", false);
    int64_t period = read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_period_us", is_v2);

    return quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT64_MAX;
}

/* Walks from a cgroup up to the mount point. */
static int64_t quota_along(const struct mount *mount, const char *cgroup)
{
    size_t hidden = strcmp(mount->root, "/") == 0 ? 0 : strlen(mount->root);
    int64_t least = INT64_MAX;
    char folder[PATH_MAX];

    if (strncmp(cgroup, mount->root, hidden) != 0 || (cgroup[hidden] && cgroup[hidden] != '/') ||
        snprintf(folder, sizeof folder, "%s%s/", mount->point, cgroup + hidden) >= PATH_MAX)
        return least;
    const char *below = folder + strlen(mount->point);

    for (char *slash = strrchr(below, '/'); slash; slash = strrchr(below, '/')) {
        *slash = '\0';
        least = min_of(least, quota_in(folder, mount->is_v2));
    }
    return least;
}

/* Whether a list such as "cpu,cpuacct" has the controller. It cuts the list up. */
static bool lists_cpu(char *list)
{
    while (list)
        if (strcmp(strsep(&list, ","), "cpu") == 0)
            return true;
    return false;
}

/* Each line of the file is "ID:CONTROLLERS:PATH". That of v2 names no controllers. */
static int64_t quota_under(const struct mount *mount, const char *proc)
{
    FILE *file = open_in(proc, "cgroup");
    int64_t least = INT64_MAX;
    char line[PATH_MAX];

    if (!file)
        return least;
    while (fgets(line, sizeof line, file)) {
        char *rest = line;

        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");

        if (path && (mount->is_v2 ? !*controllers : lists_cpu(controllers)))
            least = min_of(least, quota_along(mount, path));
    }
    fclose(file);
    return least;
}

/* mountinfo writes a space or a backslash as an octal escape, such as \040. */
static const char *unescape(char *path)
{
    for (char *at = strchr(path, '\\'); at && strlen(at) > 3; at = strchr(at + 1, '\\')) {
        *at = (char)((at[1] - '0') * 64 + (at[2] - '0') * 8 + (at[3] - '0'));
        memmove(at + 1, at + 4, strlen(at + 3));
    }
    return path;
}

/* Reads "ID PARENT DEVICE ROOT POINT ... - TYPE SOURCE OPTIONS". It is true for a hierarchy that
 * can hold CPU quotas. */
OUT_OF_LINE static bool read_mount(char *line, struct mount *mount)
{
    enum { ROOT = 3, POINT, FIELDS };
    char *type = strstr(line, " - cgroup"), *fields[FIELDS];

    if (!type)
        return false;
    mount->is_v2 = strstr(type, " - cgroup2 ") == type;
    char *options = strrchr(type, ' ') + 1;

    for (int i = 0; i < FIELDS; i++)
        fields[i] = strsep(&line, " ");
    if (!line || !(mount->is_v2 || lists_cpu(strsep(&options, "\n"))))
        return false;
    mount->root = unescape(fields[ROOT]);
    mount->point = unescape(fields[POINT]);
    return true;
}

int64_t cpu_quota(const char *proc)
{
    FILE *file = open_in(proc, "mountinfo");
    int64_t least = INT64_MAX;
    char line[PATH_MAX];
    struct mount mount = {0};

    if (!file)
        return least;
    while (fgets(line, sizeof line, file))
        if (read_mount(line, &mount))
            least = min_of(least, quota_under(&mount, proc));
    fclose(file);
    return least;
}
