"""Problems on several processes or on a Dask cluster, with each row sent to the caller as soon as it is finished."""

import pickle
import queue
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from threading import Event
from typing import Any

import numpy as np

from novikov_opt.studies.store import Kept
from novikov_opt.studies.trials import Trial, run_trials
from novikov_opt.studies.worker import packed

_SHARES_A_JOB = 4  # a process is slow to start, so each takes several problems
_LOOK = 0.05  # seconds between two looks for rows
_ENDING = 10.0  # seconds to wait for the jobs to stop


def spread(groups: Sequence[Sequence[Trial]], threads: int | None, n_jobs: int | None) -> Generator[Kept]:
    """The rows of each problem's trials. One job takes a whole problem, so that rivals share a machine."""
    from joblib import effective_n_jobs
    from joblib.parallel import get_active_backend

    if (jobs := min(effective_n_jobs(n_jobs), len(groups))) <= 1:
        yield from run_trials([trial for group in groups for trial in group], threads)
        return
    executor: Executor
    post: Any  # a queue
    stop: Any  # an event
    if client := getattr(get_active_backend()[0], "client", None):
        import distributed

        executor = client.get_executor(pure=False)
        post, stop = distributed.Queue(client=client), distributed.Event(client=client)
    else:  # a thread only waits for its own worker process
        executor, post, stop = ThreadPoolExecutor(jobs), queue.Queue(), Event()

    def arrived() -> Iterator[Kept]:
        while post.qsize():
            yield pickle.loads(post.get())

    tasks: set[Future] = set()
    try:
        for share in np.array_split(np.arange(len(groups)), min(len(groups), _SHARES_A_JOB * jobs)):
            trials = packed([trial for k in share.tolist() for trial in groups[k]])
            tasks.add(executor.submit(_post_rows, trials, threads, post, stop))
        while tasks:
            done, tasks = wait(tasks, _LOOK)
            yield from arrived()
            for task in done:
                task.result()  # it raises what the job raised
    except KeyboardInterrupt:  # what was finished by then is still kept
        stop.set()
        wait(tasks, _ENDING)
        yield from arrived()
        raise
    finally:
        stop.set()
        executor.shutdown(wait=False)


def _post_rows(trials: bytes, threads: int | None, post: Any, stop: Any) -> None:
    with suppress(KeyboardInterrupt):
        for kept in () if stop.is_set() else run_trials(pickle.loads(trials), threads, stop):
            post.put(packed(kept))
