"""Recording through kills and a full disk."""

import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import liveoct
from support import cli_here, start, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and limits")

FRAMES_PER_S = 100
SCANNER = """
import itertools, os, sys
import liveoct
import numpy as np

@liveoct.source()
class Counting:
    def open(self, system):
        return liveoct.Description(lines=256, samples=1024, dtype="uint16")

    def frames(self):
        for number in itertools.count():
            os.write(1, b"%d\\n" % number)  # print would leave it to another thread
            yield np.full((256, 1024), number, np.uint16)

if __name__ == "__main__":
    liveoct.run(Counting(), liveoct.Pipeline(), case=sys.argv[1], line_rate=float(sys.argv[2]), headless=True).wait()
"""


def whole_frames(path):
    frames = (item for item in liveoct.Recording(path) if isinstance(item, liveoct.Frame))
    return [frame.header.seq for frame in frames if (frame["spectra"] == frame.header.seq).all()]


def frames_missing_after_kills(case, kills):
    chance, missing = random.Random(case), []
    for kill in range(1, kills + 1):
        command = [sys.executable, "scanner.py", case, str(256 * FRAMES_PER_S)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            last = chance.randrange(30, 150)
            assert f"{last}\n" in process.stdout
            sum(range(chance.randrange(500_000)))  # anywhere within the frame's period
            process.kill()
            acquired = max([last, *map(int, process.stdout)])
        path = Path(f"{case}/{kill:04d}.mcap")
        seqs, facts = whole_frames(path), liveoct.info(path)
        assert seqs == list(range(facts["frames"])) and (facts["complete"], facts["gaps"]) == (False, [])
        missing.append(acquired - len(seqs))
        path.write_bytes(b"")
    return missing


def test_twenty_kills_at_random_moments():
    write("scanner.py", SCANNER)
    with ThreadPoolExecutor() as pool:  # a scanner mostly waits for its next frame
        one, other = pool.map(frames_missing_after_kills, ("one", "other"), (10, 10))
    print("frames missing after each kill:", one + other)
    assert max(one + other) <= FRAMES_PER_S


@pytest.mark.parametrize("room_is_made", [True, False])
def test_a_full_disk_is_an_alarm_a_marked_gap_and_a_failed_exit(room_is_made):
    write("scanner.py", SCANNER)
    options = ("--record", "case.mcap", "--report", "report.json", "--set", "system.bits=16")
    process = start("run", "scanner.py:Counting", *options)
    try:
        assert any(line.strip().isdigit() and int(line) >= 3 for line in process.stdout)  # its address may cut in
        limit = psutil.Process(process.pid).rlimit
        limit(psutil.RLIMIT_FSIZE, (Path("case.mcap").stat().st_size + 2_000_000, psutil.RLIM_INFINITY))
        assert any("case.mcap: File too large" in line for line in process.stderr)
        status = json.loads(cli_here("ctl", "status", "--json").stdout)
        assert status["recording"] == "failed" and any("missing" in alarm for alarm in status["alarms"])
        if room_is_made:
            limit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
            assert any("recorder works again" in line for line in process.stderr)
    finally:
        process.terminate()
        errors = process.communicate()[1]
    assert process.returncode == 1 and "Traceback" not in errors
    report, facts = json.loads(Path("report.json").read_text()), liveoct.info("case.mcap")
    (gap,) = facts["gaps"]
    assert (gap["frames"], gap["cause"], facts["complete"]) == (report["lost"], "not written: File too large", True)
    in_gap = range(gap["first_seq"], gap["first_seq"] + gap["frames"])
    assert whole_frames("case.mcap") == [seq for seq in range(report["acquired"]) if seq not in in_gap]
    assert (in_gap.stop < report["acquired"]) == room_is_made
    assert report["stages"]["surface"]["processed"] > report["recorded"] and report["sinks"]["console"]["processed"]
