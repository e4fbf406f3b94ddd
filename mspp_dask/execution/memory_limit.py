"""Finds how much memory this process may use."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil


def memory_limit(root: Path = Path("/")) -> int:
    """Return the least of the machine's memory, and the limits of control groups and `ulimit`.

    `distributed.system` reads some of these, but importing it takes about half a second.
    """
    limits = [psutil.virtual_memory().total]
    for path in _control_group_files(root):
        with suppress(OSError, ValueError):  # There is no such file, or it says "max".
            limits.append(int(path.read_text()))
    if sys.platform != "win32":
        import resource

        kinds = resource.RLIMIT_RSS, resource.RLIMIT_AS, resource.RLIMIT_DATA
        limits += [resource.getrlimit(kind)[0] for kind in kinds]
    return min(limit for limit in limits if limit > 0)


def _control_group_files(root: Path) -> Iterator[Path]:
    """Yield where Linux may state a limit for this process, in version 2 or 1 of control groups."""
    groups = {Path()}
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers in ("", "memory"):
                group = Path(name.lstrip("/"))
                groups |= {group, *group.parents}
    top = root / "sys/fs/cgroup"
    for group in groups:
        yield from (top / group / name for name in ("memory.max", "memory.high"))
        yield top / "memory" / group / "memory.limit_in_bytes"
        yield top / "memory" / group / "memory.soft_limit_in_bytes"
