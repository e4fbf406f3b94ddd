"""How the process ends: one plain message, and an exit code that a scheduler can act on."""

import atexit
import gc
import io
import os
import signal
import sys
import tempfile
import threading
import traceback
from contextlib import ExitStack, suppress
from typing import Any, NoReturn

import click

from mspp_dask.errors import InputError
from mspp_dask.io.drafts import scratch_folder
from mspp_dask.jobs.failures import StateInUse, explain, is_transient
from mspp_dask.messages import safe

FAILED, BAD_INPUT, TRY_LATER, SIGNALLED = 1, 2, 75, 128
GRACE_SECONDS = 5

_cleanup = ExitStack()


class Stopped(BaseException):
    """Carries an exit code and a message, past libraries that would catch KeyboardInterrupt."""


def run_and_exit(command: click.Command) -> NoReturn:
    """Run the command line, and turn its outcome into a message and an exit code."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    try:
        with suppress(OSError):  # Many jobs need no scratch space.
            # All temporary files, those of local workers too, go in one folder.
            tempfile.tempdir = os.environ["TMPDIR"] = str(_cleanup.enter_context(scratch_folder()))
            atexit.register(_cleanup.close)
        with command.make_context("mspp", sys.argv[1:]) as context:
            command.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as done:
        sys.exit(done.exit_code)
    except click.ClickException as error:
        error.show(usage := io.StringIO())
        _exit_now(error.exit_code, usage.getvalue().rstrip())
    except BrokenPipeError:  # The reader of standard output has closed it.
        _exit_now(0)
    except Stopped as stop:
        _exit_now(*stop.args)
    except InputError as error:
        _exit_now(FAILED if is_transient(error.__cause__) else BAD_INPUT, f"Error: {error}")
    except StateInUse as error:
        _exit_now(TRY_LATER, f"Error: {error}")
    except Exception as error:
        cause = explain(error)
        _exit_now(FAILED, f"Error: {cause}" if cause else traceback.format_exc())
    gc.freeze()  # Or the interpreter spends a quarter of a second on a last collection.
    sys.exit(0)


def _stop(number: int, frame: Any) -> None:
    """Raise `Stopped`, so that partial files and workers are removed, within `GRACE_SECONDS`."""
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)
    ending = SIGNALLED + number, f"Stopped by {signal.Signals(number).name}."
    timer = threading.Timer(GRACE_SECONDS, _exit_now, ending)
    timer.daemon = True
    timer.start()
    raise Stopped(*ending)


def _exit_now(code: int, message: str = "") -> NoReturn:
    """Exit without waiting for threads, which may still be running a task that is of no use."""
    if message:
        with suppress(OSError):
            print(safe(message), file=sys.stderr, flush=True)
    _cleanup.close()
    os._exit(code)
