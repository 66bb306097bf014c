import socket
import subprocess
import sys
from itertools import islice

import pytest

import liveoct
from liveoct import Frame, Gap
from liveoct.testing import check_source
from support import blocks, events_until, source_settings


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"tcp://127.0.0.1:{free.getsockname()[1]}"


@pytest.fixture
def send(address):
    """Starts the manual's sender, with these changes to its text."""
    (code,), started = blocks("python", "docs/reference/drivers.md"), []
    assert len(code.splitlines()) < 40

    def send(old="", new=""):
        changed = code.replace("tcp://127.0.0.1:5756", address).replace(old, new)
        started.append(subprocess.Popen([sys.executable, "-c", changed]))
        return started[-1]

    yield send
    for process in started:
        process.kill()
        process.wait()


def test_the_manuals_sender(send, address):
    send()
    check_source("zmq", {"address": address, "timeout_s": 30, "line_rate_hz": 2000})
    intensity = liveoct.process("zmq", settings=source_settings(address=address), frames=2)["intensity"]
    assert intensity.shape == (2, 64, 512) and (intensity.argmax(axis=2) == 98).all()  # 0.6 rad a sample


def test_buffers_that_it_skips_are_gaps(send, address):
    send("itertools.count()", "itertools.count(0, 3)")
    with liveoct.open("zmq", settings=source_settings(address=address, timeout_s=30)) as feed:
        assert all(frame.header.gaps[0].frames % 3 == 2 for frame in islice(feed, 1, 4))


def test_a_sender_that_starts_again_leaves_a_gap(send, address):
    first = send("itertools.count()", "itertools.count(100_000)")
    with liveoct.open("zmq", settings=source_settings(address=address, timeout_s=30)) as feed:
        events = feed.events()
        events_until(events, Frame)
        first.kill()
        first.wait()
        send()
        while "started again" not in events_until(events, Gap)[-1].cause:
            pass
        assert events_until(events, Frame)[-1]["spectra"].shape == (64, 1024)


def test_silence_is_named(address):
    with pytest.raises(liveoct.InputError, match="nothing has come"):
        liveoct.open("zmq", settings=source_settings(address=address, timeout_s=0.2))
