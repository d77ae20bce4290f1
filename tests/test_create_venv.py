import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent.parent / "scripts/create_venv.sh"


def write_interpreter(path, version):
    """A mock Python of `version`, whose `-m venv` only creates the file `recreated`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f'''#!/bin/sh
[ "$1" = -m ] && exec touch recreated
exec "{sys.executable}" -c "import sys; sys.version_info = {version}; $2"
'''
    )
    path.chmod(0o755)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize(("existing_version", "expected"), [((3, 12), True), ((3, 14), False)])
def test_a_given_python_replaces_only_a_venv_of_another_version(
    tmp_path, existing_version, expected
):
    (tmp_path / ".python-version").write_text("3.14\n")
    write_interpreter(tmp_path / "given/python", (3, 14))
    for name in ("python", "pip"):
        write_interpreter(tmp_path / ".venv/bin" / name, existing_version)
    subprocess.run(["sh", SCRIPT, tmp_path / "given/python"], cwd=tmp_path, check=True)
    assert (tmp_path / "recreated").exists() == expected
