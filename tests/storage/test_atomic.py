import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from foldwise import InputError
from foldwise.storage.atomic import refuse_to_overwrite, write_files

pytestmark = pytest.mark.skipif(os.name != "posix", reason="these use POSIX limits, links and modes")

# The second file exceeds the process's file size limit. That raises an error, as on a full disk, if the signal is
# ignored, and otherwise kills the process.
OVERFLOW = """
import resource, signal, sys
from pathlib import Path
from foldwise.storage.atomic import write_files
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
write_files({Path(sys.argv[2]): b"new", Path(sys.argv[3]): bytes(5000)})
"""


@pytest.fixture
def earlier(tmp_path):
    paths = [tmp_path / "model", tmp_path / "result"]
    write_files(dict.fromkeys(paths, b"old"))
    return paths


def overflow(handler, paths):
    return subprocess.run([sys.executable, "-B", "-c", OVERFLOW, handler, *paths], capture_output=True, text=True)


def test_a_full_disk_leaves_the_earlier_files_and_no_temporary_ones(earlier, tmp_path):
    assert f'Cannot write "{earlier[1]}"' in overflow("SIG_IGN", earlier).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == dict.fromkeys(earlier, b"old")


def test_a_kill_during_a_save_leaves_the_earlier_files(earlier):
    assert overflow("SIG_DFL", earlier).returncode == -signal.SIGXFSZ
    assert [path.read_bytes() for path in earlier] == [b"old", b"old"]


def test_a_folder_in_the_way_changes_nothing(earlier, tmp_path):
    with pytest.raises(InputError, match="Is a directory"):
        write_files({earlier[0]: b"new", tmp_path: b"new"})
    assert earlier[0].read_bytes() == b"old"


def test_symlinks_permissions_and_pipes_are_preserved(earlier, tmp_path):
    earlier[0].chmod(0o600)
    link = tmp_path / "link"
    link.symlink_to(earlier[0])
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_files({link: b"new", pipe: b"piped"})
    assert (earlier[0].read_bytes(), earlier[0].stat().st_mode & 0o777) == (b"new", 0o600)
    assert os.read(reader, 10) == b"piped"
    os.close(reader)


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_a_link_to_an_input_is_refused_as_an_output(link, earlier, tmp_path):
    other = tmp_path / "other"
    link(other, earlier[0])
    with pytest.raises(InputError, match="is an input"):
        refuse_to_overwrite([other], [earlier[0]])
    refuse_to_overwrite([other], [earlier[1], tmp_path / "absent"])
