"""Fits on a Dask cluster, through joblib. Dask does the scheduling; this sees that the data gets there, once."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle
from distributed import KilledWorker
from joblib import Parallel, delayed, parallel_config
from joblib._dask import DaskDistributedBackend

from foldwise.data.dataset.dataset import Dataset
from foldwise.errors import FitError, InputError
from foldwise.execution.broadcast import Parcel, Shipment, unpack

Call = tuple[Callable[..., Any], tuple[Any, ...]]

# Dask can repeat a lost fit, but not lost data, which only this process has.
_MOST_BROADCASTS = 3
# What the workers hold for each dataset. It leaves their memory when the dataset leaves ours.
_shipments: WeakKeyDictionary[Dataset, Shipment] = WeakKeyDictionary()


class _Backend(DaskDistributedBackend):  # type: ignore[misc]
    """joblib's own waits for ever on a call that Dask has given up, and keeps a one-thread cluster's work at home."""

    def submit(self, func: Any, callback: Any = None) -> Future[Any]:
        future: Future[Any] = super().submit(func, lambda _: None)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        if isinstance(result := out.result(), CancelledError):
            raise result
        return super().retrieve_result_callback(result)

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        return max(2, int(super().effective_n_jobs(n_jobs)))


def on_cluster(configured: Any, dataset: Dataset, calls: Sequence[Call]) -> Iterator[Any]:
    """The outcome of each call, in order. `configured` is joblib's active Dask backend."""
    done = 0
    for _ in range(_MOST_BROADCASTS):
        try:
            for outcome in _attempt(configured, dataset, calls[done:]):
                done += 1
                yield outcome
            return
        except CancelledError:
            continue
        except KilledWorker as error:
            raise FitError("Worker after worker died on one fit. Do the workers have enough memory?") from error
        except TimeoutError as error:
            raise InputError("The cluster has no worker that answers.") from error
    raise FitError(f"The cluster lost every copy of the data {_MOST_BROADCASTS} times.")


def _attempt(configured: Any, dataset: Dataset, calls: Sequence[Call]) -> Iterator[Any]:
    client, patience = configured.client, configured.wait_for_workers_timeout
    backend = _Backend(client=client, wait_for_workers_timeout=patience, **configured.submit_kwargs)
    backend.effective_n_jobs(-1)  # Waits for a first worker, and wakes an adaptive cluster.
    shipment = _shipments.setdefault(dataset, Shipment())
    try:
        packed = [shipment.pack(call) for call in calls]
        parcels = shipment.send(lambda parcel: client.scatter(parcel, broadcast=True, hash=False))
        work = (delayed(_call)(_source_digest(), call, *parcels) for call in packed)
        # Fits differ too much in length for joblib to batch them by how long the last ones took.
        yield from map(pickle.loads, Parallel(-1, backend, return_as="generator", batch_size=1)(work))
    except BaseException:
        client.cancel(_shipments.pop(dataset).sent)  # The waiting calls go with their data.
        raise


@cache
def _source_digest() -> str:
    files = Path(__file__).parents[1].rglob("*.py")
    return blake2b(b"".join(sorted(file.read_bytes() for file in files))).hexdigest()


def _call(source_digest: str, packed: bytes, *parcels: Parcel) -> bytes:
    if _source_digest() != source_digest:
        raise InputError("A worker has another version of foldwise. Install the same one on every machine.")
    work, arguments = unpack(packed, parcels)
    # A search within a fit stays on its worker.
    with parallel_config(backend="sequential"):
        return bytes(cloudpickle.dumps(work(*arguments)))
