"""Jobs on Dask. Importing this needs the `cluster` extra."""

import logging
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
import distributed

from liveoct.archive.job import Job
from liveoct.archive.table import Row
from liveoct.model.errors import InputError, RunError, one_line
from liveoct.sdk.threads import thread_budget

log = logging.getLogger("liveoct")

CONNECT_S = 15
_OWN_CLUSTER = {
    # Its web pages would show the files' names to any user of this computer.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Its profiler takes the GIL all the time, and its setting for malloc has every array fault its pages in anew.
    "distributed.worker.profile.enabled": False,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


@contextmanager
def client_for(scheduler: str | None, workers: int) -> Iterator[Any]:
    """Dask sends pickles, so a cluster of our own listens on loopback and takes only keys that are made for it."""
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # each fault comes back as a row
    with ExitStack() as undo:
        if scheduler:
            try:
                client = undo.enter_context(distributed.Client(scheduler, timeout=CONNECT_S, set_as_default=False))  # type: ignore[no-untyped-call]
            except (OSError, ValueError) as error:
                raise InputError(f"no Dask scheduler answers at {scheduler} ({one_line(error):.200})") from None
            if not client.nthreads():
                log.warning("the scheduler has no worker yet; waiting for one")
        else:
            undo.enter_context(dask.config.set(_OWN_CLUSTER))
            cluster = distributed.LocalCluster(  # type: ignore[no-untyped-call]
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                security=True,
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=None,
                silence_logs=logging.CRITICAL,
                env={"LIVEOCT_THREADS": str(max(thread_budget() // workers, 1))},
            )
            client = undo.enter_context(distributed.Client(undo.enter_context(cluster), set_as_default=False))  # type: ignore[no-untyped-call]
            client.run(_leave_ctrl_c_to_the_client)
        yield client


def _leave_ctrl_c_to_the_client() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def spread(jobs: Sequence[Job], client: Any) -> Iterator[tuple[Job, Row]]:
    """As they finish. A job whose worker dies is given to another, a few times."""
    suspects = []
    for job, row in _finishing(jobs, client):
        if row is None:
            suspects.append(job)
        else:
            yield job, row
    # A file that kills workers may have taken innocent ones along, so each has a last try alone.
    for suspect in suspects:
        for job, row in _finishing([suspect], client):
            yield job, row or Row(status="failed", error="each worker that tried it died; it may need more memory")


def _finishing(jobs: Sequence[Job], client: Any) -> Iterator[tuple[Job, Row | None]]:
    """With None for a job whose workers all died."""
    futures = {client.submit(job, pure=False): job for job in jobs}
    for future in distributed.as_completed(futures, loop=client.loop):  # type: ignore[no-untyped-call]
        try:
            row = future.result()
        except distributed.KilledWorker:
            row = None
        except Exception as error:
            raise RunError(
                f"Dask failed ({one_line(error):.300}); its workers need this liveoct, and these files"
            ) from None
        yield futures.pop(future), row
        future.release()
