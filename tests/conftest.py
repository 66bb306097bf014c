import os
from pathlib import Path

import pytest
from hypothesis import settings

# Idle BLAS and OpenMP threads would spin, on the cores that the other tests need. New processes inherit this.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def data():
    """The real scans, which are kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("the test scans are not in ../shared/data")
    return folder


@pytest.fixture(autouse=True)
def _two_cores_and_scratch_folders(monkeypatch, tmp_path, tmp_path_factory):
    for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME"):  # so that no test meets the user's own runs or keys
        monkeypatch.setenv(name, str(tmp_path_factory.mktemp("x")))
    monkeypatch.setenv("LIVEOCT_THREADS", "2")
    monkeypatch.chdir(tmp_path)
