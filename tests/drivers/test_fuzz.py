"""Damaged input gives a result or an error for users, soon and in little memory. tools/fuzz.py tries more."""

import time
from pathlib import Path

import psutil
import pytest

from fuzz_targets import TARGETS, parse, valid_files, write_damaged

CASES = 15


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_gives_a_result_or_its_own_error(name):
    files, scratch = valid_files(name, Path("valid")), Path("damaged")
    process = psutil.Process()
    for number in range(CASES):
        write_damaged(files, f"0/{name}/{number}", scratch)
        started_s, memory_bytes = time.process_time(), process.memory_info().rss
        parse(name, scratch)
        assert time.process_time() - started_s < 5 and process.memory_info().rss - memory_bytes < 500e6, number
