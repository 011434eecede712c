"""Problems on several processes or on a Dask cluster, with each row sent to the caller as soon as it is finished."""

import pickle
import queue
from collections.abc import Generator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from threading import Event
from typing import Any

import numpy as np

from novikov_opt.studies.store import Kept
from novikov_opt.studies.trials import Trial, run_trials
from novikov_opt.studies.worker import packed

_SHARES_A_JOB = 4  # a process is slow to start, so each takes several problems
_LOOK = 0.2  # seconds between two looks at whether a job has failed


def spread(
    groups: Sequence[Sequence[Trial]], threads: int | None, n_jobs: int | None
) -> Generator[Kept, None, None]:
    """The rows of each problem's trials. One job takes a whole problem, so that rivals share a machine."""
    from joblib import effective_n_jobs
    from joblib.parallel import get_active_backend

    if (jobs := min(effective_n_jobs(n_jobs), len(groups))) <= 1:
        yield from run_trials([trial for group in groups for trial in group], threads)
        return
    executor: Executor
    post: Any  # a queue
    if client := getattr(get_active_backend()[0], "client", None):
        from distributed import Queue

        executor, post, stop = client.get_executor(pure=False), Queue(client=client), None
    else:  # a thread only waits for its own worker process
        executor, post, stop = ThreadPoolExecutor(jobs), queue.Queue(), Event()
    shares = np.array_split(np.arange(len(groups)), min(len(groups), _SHARES_A_JOB * jobs))
    tasks = [
        executor.submit(
            _post_rows, packed([trial for k in share for trial in groups[k]]), threads, post, stop
        )
        for share in shares
    ]
    try:
        running = len(tasks)
        while running:
            for task in tasks:
                if task.done():
                    task.result()  # it raises what the job raised
            message = None
            with suppress(queue.Empty, TimeoutError):
                message = post.get(timeout=_LOOK)
            running -= message == b""
            yield from [pickle.loads(message)] if message else []
    finally:
        for task in tasks:
            task.cancel()
        if stop:
            stop.set()
            executor.shutdown()


def _post_rows(trials: bytes, threads: int | None, post: Any, stop: Event | None) -> None:
    for kept in run_trials(pickle.loads(trials), threads, stop):
        post.put(packed(kept))
    post.put(b"")
