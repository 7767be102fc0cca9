"""`python -m fuzz [CASES] [SEED]` feeds damaged tables and model files to the reader and the loader.

Each case must give a result or a `FoldwiseError`. Any other exception is reported with its input. A crash or a hang
ends the run with a traceback, and leaves its input as `current` in the folder that the run names.
"""

import faulthandler
import logging
import random
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from foldwise import FoldwiseError
from fuzz.models import ModelCases
from fuzz.tables import TableCases

PATIENCE_SECONDS = 120


def run(cases, count, seed, folder):
    outcomes, slowest, reported = Counter(), 0.0, set()
    for number in range(count):
        rng = random.Random(f"{seed} {number}")
        (path := folder / "current").write_bytes(cases.draw(rng))
        faulthandler.dump_traceback_later(PATIENCE_SECONDS, exit=True)
        start = time.process_time()
        try:
            cases.use(path, rng)
            outcomes["used"] += 1
        except FoldwiseError:
            outcomes["refused"] += 1
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in Rust is no `Exception`.
            outcomes["failed"] += 1
            places = tuple(frame.lineno for frame in traceback.extract_tb(error.__traceback__)[-4:])
            if places not in reported:
                reported.add(places)
                print(path.rename(folder / f"{type(cases).__name__}-{number}"), traceback.format_exc(), sep="\n")
        slowest = max(slowest, time.process_time() - start)
    faulthandler.cancel_dump_traceback_later()
    print(f"{type(cases).__name__}: {dict(outcomes)}; the slowest took {slowest:.2f} s", flush=True)
    return outcomes["failed"]


def main(count="5000", seed="0"):
    faulthandler.enable()
    logging.disable()
    folder = Path(tempfile.mkdtemp(prefix="foldwise-fuzz-"))
    print(f"Inputs are kept in {folder}", flush=True)
    sys.exit(any([run(cases(), int(count), seed, folder) for cases in (TableCases, ModelCases)]))  # noqa: C419


main(*sys.argv[1:])
