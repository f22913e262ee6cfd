"""What threads cost, seen from outside. CPU time is measured, since other work on the machine hardly changes it."""

import os
import resource
import subprocess

import pytest
from conftest import RUNNER

pytestmark = pytest.mark.skipif(bool(RUNNER), reason="it would measure the emulator")
CORES = sorted(os.sched_getaffinity(0))


def cpu_seconds(rvgraph, *words, cores):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    rvgraph("bench", *words, preexec_fn=lambda: os.sched_setaffinity(0, cores))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@pytest.mark.parametrize(("batch", "runs", "cores"), [(64, 20, 1), (1, 1000, 8)], ids=["one core", "small steps"])
def test_spare_threads_waste_little(rvgraph, digits, batch, runs, cores):
    words = digits[0], "--shape", f"pixels={batch}x1x8x8", "--runs", str(runs), "--threads"
    one, eight = (cpu_seconds(rvgraph, *words, threads, cores=CORES[:cores]) for threads in "18")
    assert eight < 3 * one


# In a private mount namespace, it covers each hierarchy of cgroups with one whose quota is half a core.
WITH_QUOTA = """
for point in $(findmnt -rno TARGET -t cgroup,cgroup2); do
    mount -t tmpfs none $point
    echo 50000 100000 >$point/cpu.max
    echo 50000 >$point/cpu.cfs_quota_us
    echo 100000 >$point/cpu.cfs_period_us
done
test -n "$point"
exec "$@"
"""


def test_the_default_count_keeps_to_a_quota(rvgraph, digits):
    with_quota = ["unshare", "--map-root-user", "--mount", "sh", "-ec", WITH_QUOTA, "sh"]
    if len(CORES) < 2 or subprocess.run([*with_quota, "true"]).returncode:
        pytest.skip("needs two cores, cgroups and a mount namespace")
    rvgraph.words[:0] = with_quota
    assert rvgraph.json("bench", *digits, "--runs", "1")["threads"] == 1
