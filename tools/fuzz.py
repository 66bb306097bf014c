"""Give damaged input to every parser. Keep each that gives a traceback, a crash, a stall or a flood of memory.

    python tools/fuzz.py --minutes 10 --seed 1
    python tools/fuzz.py --case 1/tiff/4711    # one case again, in this process

The parsers and the damage are those of tests/fuzz_targets.py. It needs Linux.
"""

import argparse
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from itertools import count
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
import fuzz_targets

CASES_IN_A_PROCESS = 25
MAX_SECONDS = 10
MAX_MEMORY_BYTES = 2_000_000_000


def try_cases(name, files, cases, scratch, progress):
    """In a process of its own. It sends each case as it begins, and then any fault."""
    limit_bytes = psutil.Process().memory_info().vms + MAX_MEMORY_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (limit_bytes, limit_bytes))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # decoders written in C complain there
    for case in cases:
        fuzz_targets.write_damaged(files, case, scratch)
        progress.send((case, None))
        signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)  # of its own work, however busy the machine is
        signal.alarm(6 * MAX_SECONDS)
        try:
            fuzz_targets.parse(name, scratch)
        except Exception as error:
            cause = error.__cause__ if isinstance(error.__cause__, MemoryError) else error
            place = traceback.extract_tb(cause.__traceback__)[-1]
            progress.send((case, f"{type(cause).__name__} at {Path(place.filename).name}:{place.lineno}"))
            return


def first_fault(name, files, cases, scratch):
    """The last case that was begun, and its fault if it has one. Its files are then in `scratch`."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=try_cases, args=(name, files, cases, scratch, sender))
    process.start()
    process.join()
    case, fault = cases[0], None
    while receiver.poll():
        case, fault = receiver.recv()
    if process.exitcode in (-signal.SIGPROF, -signal.SIGALRM):
        return case, "a stall"
    return case, f"a crash ({process.exitcode})" if process.exitcode else fault


def fuzz(names, seed, minutes, scratch, keep):
    valid = {name: fuzz_targets.valid_files(name, scratch / name) for name in names}
    end_s, tried, faults = time.perf_counter() + 60 * minutes, 0, Counter()
    batches = ((first, name) for first in count(0, CASES_IN_A_PROCESS) for name in names)
    for first, name in batches:
        if time.perf_counter() > end_s:
            break
        cases = [f"{seed}/{name}/{number}" for number in range(first, first + CASES_IN_A_PROCESS)]
        case, fault = first_fault(name, valid[name], cases, scratch / "damaged")
        tried += cases.index(case) + 1
        if fault and not faults[name, fault]:
            kept = shutil.copytree(scratch / "damaged", keep / case.replace("/", "_"), dirs_exist_ok=True)
            print(f"{case}: {fault}; its input is in {kept}", flush=True)
        if fault:
            faults[name, fault] += 1
    print(f"{tried} cases of {len(names)} parsers: {faults.total()} faults, of {len(faults)} kinds")
    return not faults


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=fuzz_targets.TARGETS, metavar="PARSER")
    parser.add_argument("--keep", type=Path, default=Path(tempfile.gettempdir(), "liveoct-fuzz"), metavar="FOLDER")
    parser.add_argument("--case", metavar="SEED/PARSER/NUMBER")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        tempfile.tempdir = folder  # so that what a crash leaves goes too
        if options.case:
            name = options.case.split("/")[1]
            files = fuzz_targets.valid_files(name, scratch / name)
            fuzz_targets.write_damaged(files, options.case, scratch / "damaged")
            fuzz_targets.parse(name, scratch / "damaged")
        elif not fuzz(options.only or list(fuzz_targets.TARGETS), options.seed, options.minutes, scratch, options.keep):
            sys.exit(1)


if __name__ == "__main__":
    main()
