/* Each case is a made-up /proc/self, and the cgroup folders that it points to. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/cpu_quota.h"
#include "base/util.h"
#include "support/archive_test.h"

#define OTHER_MOUNT "25 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
#define V2(root, point) \
    "30 25 0:26 " root " " point " rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1(root, point, controllers) \
    "31 25 0:27 " root " " point " rw,relatime - cgroup cgroup rw," controllers "\n"
#define CFS(folder, quota) \
    folder "/cpu.cfs_quota_us", quota "\n", folder "/cpu.cfs_period_us", "100000\n"
#define NONE INT64_MAX

static const struct {
    int64_t cores;
    const char *mountinfo, *cgroup;
    const char *files[12]; /* a path, then its text */
} cases[] = {
    {2, OTHER_MOUNT V2("/", "fs"), "0::/\n", {"fs/cpu.max", "200000 100000\n"}},
    {NONE, V2("/", "fs"), "0::/\n", {"fs/cpu.max", "max 100000\n"}},
    /* Part of a core counts as one. */
    {2, V2("/", "fs"), "0::/a\n", {"fs/a/cpu.max", "75000 50000\n"}},
    {1, V2("/", "fs"), "0::/a\n", {"fs/a/cpu.max", "1000 100000\n"}},
    /* The tightest ancestor counts, and no sibling or child. */
    {3,
     V2("/", "fs"),
     "0::/a/b:c/d\n",
     {"fs/a/b:c/d/cpu.max", "500000 100000\n", "fs/a/b:c/cpu.max", "max 100000\n", "fs/a/cpu.max",
      "300000 100000\n", "fs/a/e/cpu.max", "100000 100000\n", "fs/a/b:c/d/f/cpu.max",
      "100000 100000\n"}},
    {4, V2("/", "my\\040fs"), "0::/a b\n", {"my fs/a b/cpu.max", "400000 100000\n"}},
    {NONE, V1("/", "cpu", "cpu"), "1:cpu:/\n", {CFS("cpu", "-1")}},
    /* Both versions at once, with controllers of like names. */
    {3,
     V2("/", "fs") V1("/", "set", "cpuset") V1("/", "cpu", "cpuacct,cpu"),
     "3:cpuset:/x\n2:cpuacct,cpu:/a/b\n0::/x\n",
     {CFS("cpu/a/b", "-1"), CFS("cpu/a", "250000"), CFS("cpu/x", "100000")}},
    /* A container sees its own cgroup at the mount point. */
    {2,
     V1("/docker/1", "cpu", "cpu"),
     "1:cpu:/docker/1/job\n",
     {CFS("cpu", "800000"), CFS("cpu/job", "200000")}},
    {NONE, V1("/docker/1", "cpu", "cpu"), "1:cpu:/docker/12\n", {CFS("cpu", "100000")}},
    {NONE, V2("/", "fs"), "0::/\n", {"fs/cpu.max", "100000 0\n"}},
    {NONE, " - cgroup2 \n\n1 2 - cgroup", "\n0\n0::", {0}},
    {NONE, OTHER_MOUNT, "", {0}},
};

static void write_file(const char *name, const char *text)
{
    char *path = strdup(name);

    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");

    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
    free(path);
}

TEST_LOOP(the_tightest_quota_counts, COUNT_OF(cases))
{
    const char *const *files = cases[_i].files;

    enter_temporary_folder();
    write_file("self/mountinfo", cases[_i].mountinfo);
    write_file("self/cgroup", cases[_i].cgroup);
    for (size_t i = 0; i < COUNT_OF(cases->files) && files[i]; i += 2)
        write_file(files[i], files[i + 1]);
    int64_t cores = cpu_quota("self");

    leave_temporary_folder();
    ck_assert_int_eq(cores, cases[_i].cores);
}

TEST(without_proc_there_is_no_quota)
{
    ck_assert_int_eq(cpu_quota("/nonexistent"), NONE);
}
