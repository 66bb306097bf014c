"""The `bench` command."""

import json
import platform
from pathlib import Path
from typing import Annotated, Any

import typer

import liveoct


def bench(
    samples: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Line lengths. Default: 1024 and 2048.")
    ] = None,
    lines: Annotated[int, typer.Option(min=1, metavar="N", help="Lines in a frame.")] = 512,
    rounds: Annotated[int, typer.Option(min=1, metavar="N")] = 5,
    seconds: Annotated[float, typer.Option(min=0.01, metavar="S", help="Of one measurement.")] = 0.4,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the figures as JSON.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite an existing report.")] = False,
) -> None:
    """Measure this computer's processing speed, as ratios to bare FFTW."""
    from liveoct_plugins.bench import speed  # imports Numba, which --help can do without

    if report:
        liveoct.check_output(report, force)
    figures: dict[str, Any] = {"hardware": _hardware(), "source": f"simulator, {speed.INSTRUMENT}", "throughput": []}
    print(f"Hardware: {figures['hardware']}\nSource: {figures['source']}, uint16, with resampling and dispersion")
    print(f"Preset: {', '.join(liveoct.Pipeline.load('attenuation').steps)}")
    print("These are processing rates: no camera's rate, and no latency.", flush=True)
    for length in samples or (1024, 2048):
        result = speed.throughput(length, lines, rounds, seconds)
        figures["throughput"].append(result)
        print(f"\n{f'{lines} lines by {length} samples':<38}threads    lines/s  bare FFTW  ratio")
        for name, row in result["rates"].items():
            print("  {:<36}{threads:>7}{lines_per_s:>11,}{fftw_lines_per_s:>11,}{ratio:>7.3f}".format(name, **row))
        print(f"  memory after each round, MB: {', '.join(map(str, result['memory_mb_by_round']))}", flush=True)
    figures["first_picture_s"] = speed.first_picture_s()
    print(f"\nFirst picture after {figures['first_picture_s']} s")
    if report:
        report.write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")


def _hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.processor()}, {liveoct.thread_budget()} cores, {platform.system()}"
