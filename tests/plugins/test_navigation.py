"""The OpenIGTLink sink, against pyigtl and the reference library."""

import socket
import struct
import subprocess
import threading
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pyigtl
import pytest

import liveoct
from handedness import is_the_target, scanned
from liveoct import InputError, Pipeline
from liveoct_plugins.navigation import server
from support import Witness, need, scripted, source_settings, system, write

POSE = [[0, 1, 0, 10], [0, 0, 1, 20], [1, 0, 0, 30]]
SOURCE = source_settings(bscans=4, lines=64)
CLIENT = """
#include <cstdio>
#include <cstdlib>
#include <igtlClientSocket.h>
#include <igtlImageMessage.h>

int main(int, char** arguments) {
  auto socket = igtl::ClientSocket::New();
  if (socket->ConnectToServer("127.0.0.1", atoi(arguments[1]))) return 1;
  for (int count = 0; count < 40; count++) {
    auto head = igtl::MessageHeader::New();
    head->InitPack();
    if (socket->Receive(head->GetPackPointer(), head->GetPackSize()) != head->GetPackSize()) return 2;
    head->Unpack();
    auto image = igtl::ImageMessage::New();
    image->SetMessageHeader(head);
    image->AllocatePack();
    socket->Receive(image->GetPackBodyPointer(), image->GetPackBodySize());
    if (!(image->Unpack(1) & igtl::MessageHeader::UNPACK_BODY)) return 3;  // checks the CRC
    int size[3];
    float step[3];
    image->GetDimensions(size);
    image->GetSpacing(step);
    printf("%s %d %d %d %.4f %.4f %.4f\\n", image->GetDeviceName(),
           size[0], size[1], size[2], step[0], step[1], step[2]);
  }
}
"""


@contextmanager
def serving(source="simulator", pipeline="attenuation", own=(), **options):
    witness = Witness(link="newest")
    chain = Pipeline.load(pipeline).with_sink("igtl", settings={"port": 0, **dict(own)}).with_sink(witness.sink)
    with liveoct.run(source, chain, headless=True, **options):
        witness.until(lambda: "igtl_port" in witness.status)
        witness.port = witness.status["igtl_port"]
        yield witness


def messages(connection):
    with connection.makefile("rb") as file:
        while head := file.read(58):
            fields = pyigtl.MessageBase.parse_header(head)
            message = pyigtl.MessageBase.create_message(fields["message_type"])
            message.unpack(fields, file.read(fields["body_size"]))
            yield message


def connected(port):
    return socket.create_connection(("127.0.0.1", port), timeout=90)


def test_pyigtl_gets_bscans_maps_and_volumes_each_in_its_place():
    results = liveoct.process("simulator", "attenuation", settings=SOURCE)
    expected = {"bscan": 10 * np.log10(results["intensity"]), "overlay": results["attenuation_mean"]}
    steps_mm = [results.description.axis(name).step for name in ("line", "depth", "bscan")]
    to_world, seen = np.array(POSE) @ np.diag([*steps_mm, 1]), set()
    with serving(settings=SOURCE, own={"pose": POSE}, line_rate=64 * 4) as run, connected(run.port) as connection:
        for message in messages(connection):
            kind, matrix = message.device_name.removeprefix("SIM_"), message.ijk_to_world_matrix[:3]
            z = round((matrix[1, 3] - 20) / steps_mm[2])
            assert message.world_coordinate_system == "ras"
            np.testing.assert_allclose(matrix, to_world + np.outer(to_world[:, 2], [0, 0, 0, z]), atol=1e-4)
            whole = expected.get({"volume": "bscan", "overlay_3d": "overlay"}.get(kind, kind))
            whole = results["en_face"].swapaxes(0, 1) if kind == "map" else whole.swapaxes(1, 2)
            known = np.isfinite(message.image).any(axis=(1, 2))
            np.testing.assert_allclose(message.image[known], whole[-z::-1][: len(known)][known], rtol=1e-5, atol=1e-5)
            seen |= {kind} if known.all() else set()
            if len(seen) == 5:
                break
    assert seen == {"bscan", "overlay", "map", "volume", "overlay_3d"}


@pytest.mark.parametrize("slow_axis", ["down", "up"])
def test_a_target_is_not_mirrored_and_the_map_lies_over_it(slow_axis):
    volume, keys = scanned(slow_axis)
    whole = {}
    with serving(volume, "structure", system=keys, loop=True, line_rate=128 * 40) as run, connected(run.port) as link:
        for message in messages(link):
            if (np.isfinite(message.image).any(axis=(1, 2))).sum() >= (8 if "volume" in message.device_name else 5):
                whole[message.device_name.removeprefix("REPLAY_")] = message
            if whole.keys() >= {"volume", "map"}:
                break
    voxels, to_world = whole["volume"].image, whole["volume"].ijk_to_world_matrix
    assert is_the_target(10 ** (voxels / 10), lambda index: (to_world @ [*index[::-1], 1])[:3])
    assert np.array_equal(whole["map"].image[:, 0] > 100, voxels[:, 40] > 20)
    np.testing.assert_allclose(whole["map"].ijk_to_world_matrix, to_world, atol=1e-4)


def test_a_messages_timestamp_is_its_frames_own_time():
    def script():
        for number in count():
            image = np.full((4, 32), 10.0 ** (number % 30), np.float32)
            yield liveoct.Frame(liveoct.Header(utc_ns=(1000 + number % 30) * 10**9 + 250_000_000), {"spectra": image})

    keys = system(content="intensity", line_pitch_um=20, depth_pitch_um=8, check_plausibility=False)
    with serving(scripted(script), "structure", system=keys, line_rate=100) as run, connected(run.port) as connection:
        message = next(
            m for m in messages(connection) if m.device_name.endswith("bscan") and np.isfinite(m.image).all()
        )
    assert message.timestamp == pytest.approx(1000.25 + message.image.max() / 10, abs=1e-3)


def test_the_reference_library_takes_its_messages():
    include = next(iter(Path("/usr/include").glob("*igtl*")), "")
    subprocess.run(
        [need("c++"), write("client.cpp", CLIENT), f"-I{include}", "-lOpenIGTLink", "-o", "client"], check=True
    )
    with serving(settings=SOURCE, line_rate=64 * 10) as run:
        lines = subprocess.run(
            ["./client", str(run.port)], capture_output=True, text=True, check=True
        ).stdout.splitlines()
    assert {"SIM_bscan 64 512 1 0.0080 0.0078 0.0800", "SIM_map 64 1 4 0.0080 0.0078 0.0800"} <= set(lines)


def test_a_client_that_stalls_or_leaves_harms_nobody_and_one_that_goes_on_gets_the_newest(monkeypatch):
    monkeypatch.setattr(server, "STALLED_S", 90)
    with serving(settings=SOURCE, own={"volumes": False}) as run, connected(run.port) as stalled:
        with connected(run.port) as rude:
            rude.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            rude.sendall(b"nonsense" * 100)
            run.until(lambda: run.status["igtl_clients"] == 2)
        run.until(lambda: run.status["igtl_clients"] == 1)
        with connected(run.port) as keen:
            stamps = (message.timestamp for message in messages(keen) if message.device_name == "SIM_bscan")
            newest = [next(stamps) for _ in range(100)][-1]
            stamps.close()
        stamps = (message.timestamp for message in messages(stalled) if message.device_name == "SIM_bscan")
        assert next(count for count, stamp in enumerate(stamps) if stamp >= newest) < 10
        stamps.close()
        assert not run.faults()


def test_when_the_scanner_goes_silent_the_picture_is_taken_back():
    silent = threading.Event()

    def script():
        random = np.random.default_rng(0)
        while True:
            yield None if silent.wait(0.02) else random.integers(1, 999, (4, 32), np.uint16)

    calibration = system(line_pitch_um=5, depth_pitch_um=5)
    with (
        serving(scripted(script, self_paced=True), "structure", system=calibration) as run,
        connected(run.port) as link,
    ):
        received = messages(link)
        assert next(one for one in received if np.isfinite(one.image).all()).device_name == "OCT_bscan"
        silent.set()
        assert next(one for one in received if np.isnan(one.image).all()).device_name == "OCT_bscan"
        received.close()


def test_it_refuses_pixels_for_millimetres_a_pose_that_is_no_rotation_and_a_port_in_use():
    with pytest.raises(InputError, match="give line_pitch_um"):
        liveoct.run(np.ones((4, 32)), headless=True, igtl=0)
    with pytest.raises(InputError, match="would stretch"):
        liveoct.run("simulator", headless=True, igtl=0, settings=SOURCE | {"igtl.pose": 2 * np.eye(3, 4)})
    with pytest.raises(InputError, match="would mirror"):
        liveoct.run("simulator", headless=True, igtl=0, settings=SOURCE | {"igtl.pose": -np.eye(3, 4)})
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(InputError, match=r"can't listen on 127\.0\.0\.1"),
    ):
        liveoct.run("simulator", headless=True, igtl=taken.getsockname()[1], settings=SOURCE)
