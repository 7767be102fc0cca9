"""Pickling many calls so that what they share, such as the dataset and the folds, is sent only once."""

import io
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle
import numpy as np

from foldwise.data.dataset.dataset import Dataset

Place = tuple[int, int]
"""A parcel's number, and a position in it."""

_LARGE_BYTES, _LONG_LIST = 1024, 64


@dataclass(frozen=True, eq=False)
class Parcel:
    items: list[Any]

    def __reduce__(self) -> tuple[Any, ...]:
        # Dask would lay the arrays end to end in one buffer, unaligned, and kernels would compile again for that.
        return _opened, (cloudpickle.dumps(self.items, protocol=4),)


def _opened(content: bytes) -> Parcel:
    return Parcel(pickle.loads(content))


@dataclass(eq=False)
class Shipment:
    """The large objects of the calls packed so far. It keeps no dataset alive once that has been sent."""

    sent: list[Any] = field(default_factory=list)
    """The workers' handle on each parcel."""
    _unsent: list[Any] = field(default_factory=list)
    _datasets: WeakKeyDictionary[Dataset, Place] = field(default_factory=WeakKeyDictionary)
    # Each is held beside its place, so that no other object can take over its id.
    _others: dict[int, tuple[Place, Any]] = field(default_factory=dict)

    def pack(self, call: Any) -> bytes:
        """The call's pickle, with each large object replaced by its place in a parcel."""
        _Packer(buffer := io.BytesIO(), self._place_of).dump(call)
        return buffer.getvalue()

    def send(self, broadcast: Callable[[Parcel], Any]) -> list[Any]:
        """Broadcast whatever is new, and return the handles that `unpack` needs."""
        if self._unsent:
            self.sent.append(broadcast(Parcel(self._unsent)))
            self._unsent = []
        return self.sent

    def _place_of(self, item: Any) -> Place | None:
        vacant = (len(self.sent), len(self._unsent))
        if isinstance(item, Dataset):
            place = self._datasets.setdefault(item, vacant)
        elif _is_large(item):
            place = self._others.setdefault(id(item), (vacant, item))[0]
        else:
            return None
        if place == vacant:
            self._unsent.append(item)
        return place


def _is_large(item: Any) -> bool:
    if isinstance(item, np.ndarray):
        return item.nbytes >= _LARGE_BYTES
    return isinstance(item, list) and len(item) >= _LONG_LIST


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, place_of: Callable[[Any], Place | None]) -> None:
        super().__init__(file)
        self._place_of = place_of

    def persistent_id(self, item: Any) -> Place | None:
        return self._place_of(item)


def unpack(packed: bytes, parcels: Sequence[Parcel]) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, place: Place) -> Any:
            return parcels[place[0]].items[place[1]]

    return Unpacker(io.BytesIO(packed)).load()
