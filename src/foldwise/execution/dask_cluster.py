"""Running calls on a Dask cluster. What they share, such as the dataset and the folds, is broadcast only once."""

import io
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cloudpickle
import numpy as np
from distributed import Client, Future, KilledWorker, get_worker, rejoin, secede
from joblib import parallel_config

from foldwise.data.dataset.dataset import Dataset
from foldwise.errors import FitError, InputError

# Dask can recompute a lost fit, but not lost data, which only this process has.
_MAX_ATTEMPTS = 3
# Smaller arrays and shorter lists are pickled with each call.
_MIN_BROADCAST_BYTES = 1024
_MIN_BROADCAST_LENGTH = 64
_POLL_SECONDS = 0.01


@dataclass(frozen=True, eq=False)
class _Broadcast:
    """The objects that one `scatter` sends to every worker."""

    items: list[Any]

    def __reduce__(self) -> tuple[Any, ...]:
        # Dask would lay the arrays end to end in one buffer, unaligned, and kernels would compile again for that.
        return _load_broadcast, (cloudpickle.dumps(self.items, protocol=4),)


def _load_broadcast(content: bytes) -> _Broadcast:
    return _Broadcast(pickle.loads(content))


class _BroadcastRef(NamedTuple):
    """Stands for a large object in a call's pickle, as its persistent ID."""

    broadcast: int
    item: int


class _Broadcaster:
    """Pickles calls without their large objects, and scatters each of those once.

    It holds a dataset only until that has been sent, so that it never keeps one alive.
    """

    def __init__(self) -> None:
        self.futures: list[Future] = []
        self._unsent: list[Any] = []
        self._dataset_refs: WeakKeyDictionary[Dataset, _BroadcastRef] = WeakKeyDictionary()
        # By `id`. Each object is held beside its reference, so that no other can take over its id.
        self._other_refs: dict[int, tuple[_BroadcastRef, Any]] = {}

    def dumps(self, call: Callable[[], Any]) -> bytes:
        """Pickle `call`, queueing any large objects in it that the workers lack for the next `scatter`."""
        buffer = io.BytesIO()
        _CallPickler(buffer, self).dump(call)
        return buffer.getvalue()

    def scatter(self, client: Client) -> None:
        """Send the queued objects to every worker, and add the broadcast to `futures`."""
        if self._unsent:
            self.futures.append(client.scatter(_Broadcast(self._unsent), broadcast=True, hash=False))
            self._unsent = []

    def reference_to(self, item: Any) -> _BroadcastRef | None:
        """Where the workers will find `item`, or `None` if it is small enough to be pickled in place."""
        if not _is_large(item):
            return None
        next_ref = _BroadcastRef(len(self.futures), len(self._unsent))
        if isinstance(item, Dataset):
            ref = self._dataset_refs.setdefault(item, next_ref)
        else:
            ref, _ = self._other_refs.setdefault(id(item), (next_ref, item))
        if ref == next_ref:
            self._unsent.append(item)
        return ref


def _is_large(item: Any) -> bool:
    if isinstance(item, np.ndarray):
        return item.nbytes >= _MIN_BROADCAST_BYTES
    if isinstance(item, list):
        return len(item) >= _MIN_BROADCAST_LENGTH
    return isinstance(item, Dataset)


class _CallPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, broadcaster: _Broadcaster) -> None:
        super().__init__(file)
        self._broadcaster = broadcaster

    def persistent_id(self, item: Any) -> _BroadcastRef | None:
        return self._broadcaster.reference_to(item)


class _CallUnpickler(pickle.Unpickler):
    def __init__(self, content: bytes, broadcasts: Sequence[_Broadcast]) -> None:
        super().__init__(io.BytesIO(content))
        self._broadcasts = broadcasts

    def persistent_load(self, ref: _BroadcastRef) -> Any:
        return self._broadcasts[ref.broadcast].items[ref.item]


# When a dataset is garbage-collected here, its futures are too, and Dask frees the workers' copies.
_broadcasters: WeakKeyDictionary[Dataset, _Broadcaster] = WeakKeyDictionary()


def run_on_cluster(backend: Any, dataset: Dataset, calls: Sequence[Callable[[], Any]]) -> Iterator[Any]:
    """Yield the result of each call, in order.

    `backend` is joblib's active Dask backend. It only supplies the client and the options of `parallel_config`.
    """
    n_done = 0
    for _ in range(_MAX_ATTEMPTS):
        try:
            for result in _scatter_and_submit(backend, dataset, calls[n_done:]):
                n_done += 1
                yield result
            return
        except CancelledError:  # Dask cancels the calls whose data no worker holds any more.
            continue
        except KilledWorker as error:
            raise FitError("Worker after worker died on one fit. Do the workers have enough memory?") from error
        except TimeoutError as error:
            raise InputError("The cluster has no worker that answers.") from error
    raise FitError(f"The cluster lost every copy of the data {_MAX_ATTEMPTS} times.")


def _scatter_and_submit(backend: Any, dataset: Dataset, calls: Sequence[Callable[[], Any]]) -> Iterator[Any]:
    client = backend.client
    _wait_for_a_worker(client, backend.wait_for_workers_timeout)
    # First in, first out: the results are collected in order, and until then they take up the workers' memory.
    options = {"pure": False, "fifo_timeout": "0 ms"} | backend.submit_kwargs
    broadcaster = _broadcasters.setdefault(dataset, _Broadcaster())
    pending: deque[Future] = deque()
    try:
        pickled_calls = [broadcaster.dumps(call) for call in calls]
        broadcaster.scatter(client)
        for call in pickled_calls:
            pending.append(client.submit(_run_call, _source_hash(), call, *broadcaster.futures, **options))
        with _seceded():
            while pending:
                yield _result_of(pending.popleft())
    except BaseException:
        _broadcasters.pop(dataset, None)
        client.cancel([*pending, *broadcaster.futures])
        raise


def _wait_for_a_worker(client: Client, timeout: float | None) -> None:
    """Unlike `Client.wait_for_workers`, this submits a task, which makes an adaptive cluster scale up."""
    if timeout and not client.nthreads():
        client.submit(lambda: None, pure=False).result(timeout)


@contextmanager
def _seceded() -> Iterator[None]:
    """Give up this thread's slot if the caller is itself a Dask task, which would otherwise deadlock the cluster."""
    if not _is_in_dask_task():
        yield
        return
    secede()
    try:
        yield
    finally:
        rejoin()


def _is_in_dask_task() -> bool:
    try:
        get_worker()
    except ValueError:
        return False
    return True


def _result_of(future: Future) -> Any:
    # `Future.result` waits on a lock, which Ctrl-C cannot interrupt on every platform.
    while not future.done():
        time.sleep(_POLL_SECONDS)
    return pickle.loads(future.result())


@cache
def _source_hash() -> str:
    """A hash of this installation's source files, which tells apart even two checkouts with one version number."""
    files = Path(__file__).parents[1].rglob("*.py")
    return blake2b(b"".join(sorted(file.read_bytes() for file in files))).hexdigest()


def _run_call(client_source_hash: str, pickled_call: bytes, *broadcasts: _Broadcast) -> bytes:
    """Run one call on a worker, and return its pickled result."""
    if _source_hash() != client_source_hash:
        raise InputError("A worker has another version of foldwise. Install the same one on every machine.")
    call = _CallUnpickler(pickled_call, broadcasts).load()
    # A search nested in this fit stays on this worker.
    with parallel_config(backend="sequential"):
        return bytes(cloudpickle.dumps(call()))
