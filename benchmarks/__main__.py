"""`python -m benchmarks [SUITE ...]` runs suites, by default all, and writes their tables into docs/benchmarks.md."""

import subprocess
import sys

from benchmarks.page import PAGE, conditions, rewrite, sections


def tables_of(name):
    """What a suite prints, or `None` if it fails. It gets a process of its own, so that no peer's threads linger."""
    module, *arguments = name.split(".")
    command, lines = [sys.executable, "-X", "utf8", "-m", f"benchmarks.{module}", *arguments], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    return "".join(lines).strip() if process.returncode == 0 else None


def main(wanted, page=PAGE):
    peers = sections(page)
    chosen = {suite: [name for name in peers if suite in (name, name.split(".")[0])] for suite in wanted or peers}
    if unknown := [suite for suite, names in chosen.items() if not names]:
        raise SystemExit(f"{page.name} has no section for {', '.join(unknown)}. It has: {', '.join(peers)}.")
    failed = []
    for name in (name for names in chosen.values() for name in names):
        if tables := tables_of(name):
            rewrite(page, name, f"{tables}\n\n{conditions(peers[name])}")
        else:
            failed.append(name)
    if failed:
        raise SystemExit(f"These failed, and their sections were left as they were: {', '.join(failed)}.")


if __name__ == "__main__":
    main(sys.argv[1:])
