"""Who may watch and steer, and what a page may do."""

import asyncio
import base64
import http.client
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import numpy as np
import pytest

import liveoct
from pages import server_process
from support import Witness, numbered, pictures, write

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
UPGRADE["Sec-WebSocket-Key"] = base64.b64encode(bytes(16)).decode()


def ask(running, path, body=None, token=True, **headers):
    address = urlsplit(running.address)
    connection = http.client.HTTPConnection(address.netloc, timeout=60)
    try:
        query = address.query if token is True else f"token={token}"
        body = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request("GET" if body is None else "POST", f"{path}?{query}", body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


@pytest.fixture
def running():
    np.save("scan.npy", numbered(4))
    with liveoct.run("scan.npy") as run:
        while ask(run, "/do/status", {})[0] != 200:  # until the console has had its first status
            pass
        yield run


def test_watching_and_steering_need_the_token_and_the_consoles_own_origin(running):
    own = urlsplit(running.address).netloc
    assert {c.laddr.ip for c in server_process().net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
    refused = [
        {"token": ""},
        {"token": urlsplit(running.address).query[6:-1]},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "localhost.example:80"},
    ]
    for wrong in refused:
        assert ask(running, "/pictures", **UPGRADE | wrong)[0] == 403, wrong
        assert ask(running, "/do/lock", {}, **wrong)[0] == 403, wrong
    assert not running.status()["locked"]
    assert ask(running, "/", Host="rebound.example")[0] == 403
    for right in ({"Origin": f"http://{own}"}, {"Host": "localhost:8000", "Origin": "http://localhost:8000"}):
        assert ask(running, "/pictures", **UPGRADE | right)[0] == 101
        assert ask(running, "/do/lock", {}, **right)[0] == 200
    assert running.status()["locked"]


def test_a_page_can_name_no_code_and_no_file_and_bad_requests_name_their_cause(running):
    write("own.py", "open('ran', 'w').close()")
    swap = {"name": "x", "is_new": True, "use": "own.py:x", "settings": {}, "inputs": {}, "outputs": {}}
    for action, body, words in (
        ("swap", swap, "is not installed"),
        ("swap", swap | {"use": "surface", "host": "127.0.0.1:1"}, "host: Unexpected"),
        ("describe", {"use": "own.py:x"}, "is not installed"),
        ("add", {"use": "own.py:x"}, "can't add"),
        ("load_pipeline", {"pipeline": "x.toml"}, "can't load_pipeline"),
        ("record", {"on": True, "path": "x.mcap"}, "path: Unexpected"),
        ("record", {"on": True}, "in a file already"),
        ("snapshot", {"png": "PGh0bWw+", "frame": 0}, "must be a PNG"),
        ("seek", {"frame": "x"}, "frame: Input should be a valid integer"),
        ("seek", {"frame": 4}, "there is no frame 4; give one from 0 to 3"),
        ("play", {"speed": 0}, "the speed is 0"),
        ("set", b"[" * 100_000, "Invalid JSON"),
        ("labels", {}, "no mark has a class"),
    ):
        status, text = ask(running, f"/do/{action}", body)
        assert status == 400 and words in text, (action, text)
    assert sorted(path.name for path in Path().iterdir()) == ["own.py", "scan.npy"]


def test_marks_are_checked_and_no_file_is_overwritten(running):
    def save(**mark):
        return ask(running, "/do/save_mark", {"mark": {"first_frame": 0, "last_frame": 2, "label": "fat"} | mark})

    for mark, words in (
        ({"first_frame": 3}, "ends before it begins"),
        ({"last_frame": 4}, "has frames 0 to 3"),
        ({"first_line": 1}, "both a first and a last line"),
        ({"label": "@fat"}, "label: must be one line"),
    ):
        assert words in save(**mark)[1]
    save(id="a", first_line=0, last_line=1)
    save(id="b", first_frame=2, site="B")
    assert "'Frames 0 to 2, lines 0 to 1' and 'B · Frame 2' overlap" in ask(running, "/do/labels", {})[1]
    save(id="b", first_line=2, last_line=3)
    assert json.loads(ask(running, "/do/save_mark", {"mark": {"id": "b", "text": "x"}})[1])["marks"][1]["site"] == "B"
    write("scan.npy.labels.csv", "edited by hand")
    assert ask(running, "/do/labels", {})[0] == 200
    assert Path("scan.npy.labels.csv").read_text() == "edited by hand"
    assert Path("scan.npy.labels-2.csv").read_text("utf-8-sig").splitlines()[1:] == [
        f"{Path('scan.npy').resolve()},scan,fat,0,2,0,1",
        f"{Path('scan.npy').resolve()},scan,fat,0,2,2,3",
    ]
    np.save("scan.npy", numbered(4) + 1)
    assert "is of other frames" in ask(running, "/do/labels", {})[1]
    for text, words in (('{"marks": [', "Invalid JSON"), ('{"format": 2}', "format: Input should be 1")):
        write("scan.npy.review.json", text)
        assert words in save()[1] and Path("scan.npy.review.json").read_text() == text


def test_a_review_file_of_version_1_opens(running):
    mark = {"id": "a", "first_frame": 1, "last_frame": 2, "first_line": None, "last_line": None}
    mark |= {"text": "pale", "site": "A", "label": "fat"}
    write("scan.npy.review.json", json.dumps({"format": 1, "subject": "P1", "marks": [mark]}))
    review = json.loads(ask(running, "/do/review", {})[1])
    assert review["subject"] == "P1" and review["marks"][0].items() >= mark.items()


def test_a_page_that_asks_and_never_reads_holds_up_neither_the_pipeline_nor_another_page():
    async def clog(address, until):
        async with aiohttp.ClientSession() as session, session.ws_connect(address.replace("/?", "/pictures?")) as link:
            while not until():
                await link.send_str("{}")
                await asyncio.sleep(0.005)

    witness, scans = Witness(), np.random.default_rng(0).integers(0, 4000, (2, 1024, 2048), np.uint16)
    pipeline, seen = liveoct.Pipeline.load("structure").with_sink(witness.sink, takes=("surface",)), []
    with liveoct.run(scans, pipeline, loop=True) as run, ThreadPoolExecutor() as pool:
        clogging = pool.submit(asyncio.run, clog(run.address, lambda: len(seen) >= 40))
        for head, _ in pictures(run.address):
            seen.append(head["seq"])
            if len(seen) == 40:  # of a megabyte each, which no socket holds
                break
        witness.next_frame()
        clogging.result()
    assert seen == sorted(seen) and not run.report()["faults"]


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(liveoct.InputError, match="--port"):
        liveoct.run(numbered(1), port=taken.getsockname()[1])
