/* How much CPU time the process's control groups allow it. */
#ifndef BASE_CPU_QUOTA_H
#define BASE_CPU_QUOTA_H

#include <stdint.h>

/* The tightest quota of the process's cgroups (v1 or v2) and their ancestors, rounded up to whole
 * cores, or INT64_MAX if there is none. `proc` is the process's folder, such as "/proc/self". */
int64_t cpu_quota(const char *proc);

#endif
