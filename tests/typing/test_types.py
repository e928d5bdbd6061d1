import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent


def test_decorated_functions_keep_their_types_and_mistakes_are_caught():
    # As for an installed package, only the customer's own file is reported on.
    options = ["--strict", "--follow-imports=silent", "--no-site-packages", "--no-incremental"]
    command = [sys.executable, "-m", "mypy", *options, HERE / "api.py"]
    done = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
