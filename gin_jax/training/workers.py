"""Running jobs in threads, which share compilations, release the GIL in compiled code, and end with the process."""

import logging
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing

from tqdm import tqdm

log = logging.getLogger(__name__)


def create_progress_bar(total: int, unit: str, *, is_visible: bool) -> tqdm:
    # A log file gets a line now and then, not one for each epoch.
    interval, smoothing = (0.2, 0.05) if sys.stderr.isatty() else (15, 0.7)
    return tqdm(total=total, unit=f" {unit}", mininterval=interval, smoothing=smoothing, disable=not is_visible)


def report_resumed(progress_bar: tqdm, count: int, unit: str) -> None:
    if count:
        log.info("resuming after %d %s", count, unit)
        progress_bar.update(count)


def run_jobs(
    jobs: Sequence[Generator[int]], thread_count: int, progress_bar: tqdm, on_interrupt: Callable[[], None]
) -> None:
    """Exhaust each job, which yields how many units of progress it has made whenever it can be interrupted."""
    is_compiled, is_stopped, progress_lock = threading.Event(), threading.Event(), threading.Lock()

    def run_job(job: Generator[int]) -> None:
        if job is not jobs[0]:  # Until the first job makes progress, the others would repeat its compilation.
            is_compiled.wait()
        try:
            with closing(job):
                while not is_stopped.is_set() and (count := next(job, None)) is not None:
                    with progress_lock:
                        progress_bar.update(count)
                    if count:
                        is_compiled.set()
        except BaseException:
            is_stopped.set()
            raise
        finally:
            is_compiled.set()

    with ThreadPoolExecutor(thread_count) as executor:
        try:
            for future in wait([executor.submit(run_job, job) for job in jobs], return_when=FIRST_EXCEPTION).done:
                future.result()
        except KeyboardInterrupt, SystemExit:
            is_stopped.set()
            on_interrupt()
            raise
        finally:
            is_stopped.set()
            is_compiled.set()
