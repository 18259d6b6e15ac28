"""`socore.app`. Its window and files are tested through the commands that use them."""

import subprocess
import sys

import pytest

from socore.app import replacing


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    (path := tmp_path / "out").write_bytes(b"old")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"ne")
        raise KeyboardInterrupt
    assert [one.read_bytes() for one in tmp_path.iterdir()] == [b"old"]
    with replacing(path) as file:
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


def test_importing_it_is_cheap():
    program = "import sys, socore.app; assert not sys.modules.keys() & {'aiohttp', 'numpy', 'rich', 'yaml'}"
    subprocess.run([sys.executable, "-c", program], check=True)
