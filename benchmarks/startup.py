"""The command line as whole processes: the first run ever, and later ones."""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import foldwise
from benchmarks.timing import PENGUINS, best_time, print_header, print_row


def main():
    compileall.compile_dir(Path(foldwise.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as folder:

        def time_command(title, *arguments, **timing):
            command = [sys.executable, "-m", "foldwise", *arguments]
            environment = os.environ | {"FOLDWISE_CACHE_DIR": folder}
            timed = best_time(
                lambda: subprocess.run(command, env=environment, capture_output=True, check=True), **timing
            )
            print_row(title, f"{timed.seconds:.2f}", "yes" if b"Compiling" in timed.result.stderr else "no")

        print_header("Whole processes, on the penguins table", "Command", "Seconds", "Compiles")
        fit = ("fit", PENGUINS, "--target", "species", "--out", folder)
        time_command("`fit`, first run ever", *fit, repeats=1, warm_up=False)
        time_command("`fit`, second run", *fit, repeats=1, warm_up=False)
        time_command("`predict`", "predict", Path(folder, "model.foldwise"), PENGUINS, warm_up=False)
        time_command("`--help`", "--help")


if __name__ == "__main__":
    main()
