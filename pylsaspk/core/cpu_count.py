"""The number of CPUs that this process may use."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path


def count_available_cpus() -> int:
    """Return `PYTHON_CPU_COUNT` if set, or else the process's CPU count within its cgroup quota."""
    with suppress(KeyError, ValueError):
        if (requested_count := int(os.environ["PYTHON_CPU_COUNT"])) > 0:
            return requested_count
    return min([os.process_cpu_count() or 1, *read_cpu_quotas()])


@cache
def read_cpu_quotas(root: Path = Path("/")) -> tuple[int, ...]:
    """Return the quotas of this process's cgroups and their ancestors, rounded up to whole CPUs.

    Containers limit CPU time with these quotas, which `os.process_cpu_count` ignores.
    """
    quotas = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:  # cgroup v2
                mount, names = root / "sys/fs/cgroup", ["cpu.max"]
            elif "cpu" in controllers.split(","):
                mount, names = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            else:
                continue
            # A container may mount its own cgroup as the root, so try every ancestor.
            group_path = Path(group.lstrip("/"))
            for directory in (group_path, *group_path.parents):
                with suppress(OSError, ValueError):  # No such cgroup, or the quota is "max".
                    text = " ".join((mount / directory / name).read_text() for name in names)
                    quota, period = map(int, text.split())
                    quotas.append(math.ceil(quota / period))
    return tuple(quota for quota in quotas if quota > 0)
