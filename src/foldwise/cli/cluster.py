"""The `--scheduler` flag."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from foldwise.errors import InputError

SchedulerAddress = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the fits on the Dask cluster whose scheduler is here.")
]


@contextmanager
def using_cluster(address: str | None) -> Iterator[None]:
    """Run the block's fits on the Dask cluster at `address`, or locally if that is `None`."""
    if address is None:
        yield
        return
    from joblib import parallel_config

    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask. Install it with: pip install "foldwise[dask]"') from None
    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise InputError(f'No Dask scheduler answers at "{address}". {error}') from None
    with client, parallel_config(backend="dask"):
        yield
