"""The `bench` command."""

import json
import platform
from pathlib import Path
from typing import Annotated, Any

import typer

import liveoct
from liveoct.options import ComputeOption
from liveoct_plugins.bench.common import INSTRUMENT

_PACED = (
    "  latency at {lines_per_s:,} lines/s, a frame each {frame_period_ms} ms: "
    "p50 {p50} ms, p99 {p99} ms, max {max} ms; {skipped} of {frames:,} frames skipped"
)
_SPECTROSCOPY = """
The spectroscopy preset, 512 lines by 1024 samples, {bands} bands, through ZeroMQ
  {bscans_per_s} stained B-scans a second, or {ratio} times plain NumPy ({plain_bscans_per_s}), in {memory_mb} MB
  {accuracy:.1%} of a simulated phantom is right; with a window for each sample, {accuracy_per_sample:.1%}"""
_ARCHIVE = """
An archive through the attenuation preset into CSV, on workers of one thread
  two, on Dask and two cores: {two:,} lines/s
  that is {over_one} times one on one core ({one:,}), and {over_one_free} times one on two ({one_free:,})"""
_RUNTIME = """
With frames of 2 MB
  median empty hop: {hop_thread_ms} ms between threads, {hop_process_ms} ms between processes
  recorder: {recorder_mb_per_s:,} MB/s, or {recorder_ratio} of plain writes ({plain_mb_per_s:,} MB/s), fsync included
At {swap_lines_per_s:,} lines/s, from acquisition to the map
  without swaps: p50 {calm_p50_ms} ms, max {calm_max_ms} ms
  during {swaps} swaps: max {swap_max_ms} ms, or {swap_delay_ms} ms over that p50; {swap_skipped} frames skipped"""


def bench(
    samples: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Line lengths. Default: 1024 and 2048.")
    ] = None,
    lines: Annotated[int, typer.Option(min=1, metavar="N", help="Lines in a frame.")] = 512,
    rounds: Annotated[int, typer.Option(min=1, metavar="N")] = 5,
    seconds: Annotated[float, typer.Option(min=0.01, metavar="S", help="Of one measurement.")] = 0.4,
    compute: ComputeOption = "cpu",
    folder: Annotated[Path, typer.Option(metavar="PATH", help="On the disk to measure the recorder on.")] = Path(),
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the figures as JSON.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite an existing report.")] = False,
) -> None:
    """Measure this computer's processing speed, as ratios to bare FFTW or to a bare upload."""
    if report:
        liveoct.check_output(report, force)
    figures: dict[str, Any] = {"hardware": _hardware(compute), "source": f"simulator, {INSTRUMENT}"}
    print(f"Hardware: {figures['hardware']}\nSource: {figures['source']}, uint16, with resampling and dispersion")
    print(f"Preset: {', '.join(liveoct.Pipeline.load('attenuation').steps)}")
    print("These are processing rates, not a camera's.", flush=True)
    measure = _on_cpu if compute == "cpu" else _on_gpu
    figures["throughput"] = [measure(length, lines, rounds, seconds) for length in samples or (1024, 2048)]
    if compute == "cpu":
        from liveoct_plugins.bench import archives, classifiers, runtime, spectroscopy, speed

        figures["classifiers"] = classifiers.measure(rounds, seconds)
        print(f"\n{'From intensity, 512 lines by 1024 samples':<45}lines/s  bare FFTW  ratio")
        for row in figures["classifiers"]:
            print("  {subject:<39}{lines_per_s:>11,}{fftw_lines_per_s:>11,}{ratio:>7.3f}".format(**row))
        figures["spectroscopy"] = spectroscopy.measure(rounds, seconds)
        print(_SPECTROSCOPY.format(**figures["spectroscopy"]), flush=True)
        figures["decoding"] = liveoct.installed("benchmarks")["decoding"].load()(rounds, seconds)
        print("\nDecoding 512 lines by 2048 samples, in times of a plain copy of the buffer")
        print("".join(f"  {name:<39}{times:>6.2f}\n" for name, times in figures["decoding"].items()), end="")
        figures["first_picture_s"] = speed.first_picture_s()
        print(f"\nFirst picture after {figures['first_picture_s']} s", flush=True)
        figures["runtime"] = runtime.measure(folder, rounds, seconds)
        print(_RUNTIME.format(**figures["runtime"]), flush=True)
        figures["archive"] = archives.measure(folder, rounds, seconds)
        print(_ARCHIVE.format(**figures["archive"]) if figures["archive"] else "\nArchives need the cluster extra")
    if report:
        with liveoct.whole_files([report], force) as (draft,):
            draft.write_text(json.dumps(figures, indent=2) + "\n")


def _on_cpu(samples: int, lines: int, rounds: int, seconds: float) -> dict[str, Any]:
    from liveoct_plugins.bench import speed  # imports Numba, which --help can do without

    result = speed.throughput(samples, lines, rounds, seconds)
    print(f"\n{f'{lines} lines by {samples} samples':<40}cores    lines/s  bare FFTW  ratio  over one core")
    for row in result["rates"]:
        print("  {subject:<36}{cores:>7}{lines_per_s:>11,}{fftw_lines_per_s:>11,}{ratio:>7.3f}".format(**row), end="")
        print(f"{row['over_one_core']:>15.2f}\n  {_PACED.format(**row['paced'])}" if "paced" in row else "")
    print(f"  memory after each round, MB: {', '.join(map(str, result['memory_mb_by_round']))}", flush=True)
    return result


def _on_gpu(samples: int, lines: int, rounds: int, seconds: float) -> dict[str, Any]:
    from liveoct_plugins.bench import gpu

    result = gpu.throughput(samples, lines, rounds, seconds)
    print(f"\n{f'{lines} lines by {samples} samples':<42}lines/s  ratio")
    for name, row in result["rates"].items():
        print("  {:<36}{lines_per_s:>11,}{ratio:>7.3f}".format(name, **row))
    print(_PACED.format(**result["paced"]), flush=True)
    if "brain_paced" in result:
        print(f"The brain preset, to the map of classes\n{_PACED.format(**result['brain_paced'])}", flush=True)
    return result


def _hardware(compute: str) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    host = f"{names[0] if names else platform.processor()}, {liveoct.thread_budget()} cores, {platform.system()}"
    if compute == "cpu":
        return host
    liveoct.process("simulator", compute="cuda", frames=1)  # names the cause if there is no usable card
    from liveoct_plugins.bench import gpu

    return f"{gpu.card_name()}, on {host}"
