import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from testing.server import clean_environment

KEEP_A_FILE = """
import tempfile
from chartsift.launcher.environment import use_data_folder
from chartsift.launcher.scratch import use_own_scratch
use_own_scratch(use_data_folder())
print(tempfile.mkstemp()[1], flush=True)
input()
"""


@contextmanager
def temporary_file_of_a_process(data):
    command, pipes = [sys.executable, "-P", "-c", KEEP_A_FILE], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=clean_environment(CHARTSIFT_DATA=str(data)), text=True, **pipes) as process:
        try:
            yield Path(process.stdout.readline().strip())
        finally:
            process.kill()


def test_temporary_files_lie_in_the_data_folder_and_go_when_a_killed_process_is_replaced(tmp_path):
    with temporary_file_of_a_process(tmp_path) as living:
        with temporary_file_of_a_process(tmp_path) as killed:
            assert killed.is_relative_to(tmp_path / "cache")
        assert killed.exists()
        with temporary_file_of_a_process(tmp_path):
            assert (living.exists(), killed.exists()) == (True, False)
