"""Runs in one process share its settings, and the last to end puts them back."""

import gc
import sys
import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import liveoct
from liveoct import InputError, Pipeline
from support import numbered


def settings():
    return {
        "threads": {library["filepath"]: library["num_threads"] for library in threadpool_info()},
        "switch_interval_s": sys.getswitchinterval(),
        "is_frozen": not any(item is sys.modules for item in gc.get_objects()),
        "streams": (sys.stdout, sys.stderr),
    }


def live():
    return liveoct.run(numbered(2), Pipeline(), loop=True, headless=True)


def offline():
    return liveoct.stream(numbered(100), Pipeline().with_stage(level))


@liveoct.stage(gives="level")
def level(spectra):
    return spectra.mean(axis=1)


@pytest.fixture
def unusual_settings():
    """So that what is put back can't be a default."""
    before_s = sys.getswitchinterval()
    sys.setswitchinterval(0.003)
    with threadpool_limits(2):
        yield
    sys.setswitchinterval(before_s)


@pytest.mark.parametrize("starts", [(live, live), (live, offline), (offline, live)])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_overlapping_runs_keep_their_settings_until_the_last_ends(starts, order, unusual_settings):
    found = settings()
    assert set(found["threads"].values()) == {2} and not found["is_frozen"]
    runs = [start() for start in starts]
    during = settings()
    runs[order[0]].close()
    after_one = settings()
    runs[order[1]].close()
    assert settings() == found
    assert after_one == during
    assert set(during["threads"].values()) == {1} and during["is_frozen"] and during["switch_interval_s"] < 0.001
    assert during["streams"] != found["streams"]


def test_a_run_of_another_thread_or_one_that_fails_to_start_disturbs_nothing():
    found, started, may_end = settings(), threading.Event(), threading.Event()

    def other():
        with live():
            started.set()
            may_end.wait()

    with live():
        during = settings()
        (thread := threading.Thread(target=other, daemon=True)).start()
        assert started.wait(60)
        with pytest.raises(InputError, match="nobody gives"):
            liveoct.process(numbered(2), Pipeline().with_stage(level, inputs={"spectra": "absent"}))
        assert settings() == during
    assert sys.getswitchinterval() == during["switch_interval_s"]
    may_end.set()
    thread.join()
    assert settings() == found


def test_what_the_user_has_frozen_stays_so():
    gc.freeze()
    try:
        live().close()
        assert settings()["is_frozen"]
    finally:
        gc.unfreeze()
