"""Explains the failures that are neither bad input nor bugs, so that an operator can act."""

import errno
import sys


class StateInUse(Exception):
    """Another run holds the state folder."""


def is_disk_full(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def is_transient(error: BaseException | None) -> bool:
    """Whether a failure to read or write lies with a disk or a network, and not with the job."""
    if isinstance(error, ConnectionError | TimeoutError) or is_disk_full(error):
        return True
    s3 = sys.modules.get("botocore.exceptions")
    if s3 and isinstance(error, s3.ConnectionError | s3.HTTPClientError):
        return True
    return isinstance(error, OSError) and error.errno in (errno.EIO, errno.ESTALE, errno.EBUSY)


def explain(error: Exception) -> str | None:
    """The cause and cure of `error`, or None if it looks like a bug."""
    if isinstance(error, MemoryError):
        return f"Out of memory ({error}). Lower memory, or run on more or larger workers."
    if "distributed" in sys.modules:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        if isinstance(error, KilledWorker):
            return (
                f"Task {error.task} was running each time that a worker died, most likely for lack "
                "of memory. Lower memory, or give the workers more."
            )
        if isinstance(error, CancelledError | CommClosedError):
            return "The cluster dropped the job. Check the scheduler, and run the job again."
    if is_disk_full(error):
        return f"{error}. Earlier results are intact. Make room, and run the job again."
    return str(error) if isinstance(error, OSError) else None
