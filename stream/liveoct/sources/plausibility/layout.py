"""Whether bytes were cut into samples, lines and axes as they were written. Each function gives a doubt, or None."""

from collections.abc import Iterator

import numpy as np

_MAX_WORDS = 1 << 15
_STRETCH = 128
_MAX_LINES = 32
_PACKINGS = {3: "Mono12p' or 'Mono12Packed", 5: "Mono10p", 7: "Mono14p"}
"""By the bytes after which the packing repeats."""


def of_words(raw: np.ndarray, has_no_header: bool) -> str | None:
    """Beside their fringes, samples have noise that is a small share of their type's range. Misread ones fill it."""
    middle = len(raw) // 2  # the first lines are often dark
    words = raw[middle : middle + _MAX_WORDS // raw.shape[1] + 1].ravel()
    if words.dtype.kind == "f":
        return _of_floats(words)
    if len(words) < 8 * _STRETCH or (declared := _noise(words)) < 0.01:
        return None
    readings = [(_noise(other), remedy) for other, remedy in _other_readings(words, has_no_header)]
    best, remedy = min((reading for reading in readings if reading[0] > 0), default=(np.inf, ""))
    if declared < 4 * best:
        return None
    return f"as {words.dtype.name}, its samples' noise is {declared:.1%} of their range, but only {best:.2%} {remedy}"


def _noise(words: np.ndarray) -> float:
    """The median of the spectrum, which a mirror's fringe doesn't raise, over the range."""
    stretches = words[: len(words) // _STRETCH * _STRETCH].reshape(-1, _STRETCH).astype(np.float64)
    window = np.hanning(_STRETCH)
    power = np.abs(np.fft.rfft((stretches - stretches.mean(axis=1, keepdims=True)) * window)) ** 2
    return float(np.sqrt(np.median(power.mean(axis=0)) / (window**2).sum()) / 256.0**words.itemsize)


def _other_readings(words: np.ndarray, has_no_header: bool) -> Iterator[tuple[np.ndarray, str]]:
    data, size = words.view(np.uint8), words.itemsize
    remedy = "check dtype" if has_no_header else "its source gives the wrong type"
    other_sign = np.dtype(f"{'i' if words.dtype.kind == 'u' else 'u'}{size}")
    yield words.view(other_sign), f"as {other_sign.name}; {remedy}"
    if size > 1 and np.ptp(data[::size]):  # else they are merely aligned to the left
        hint = ", where '>u2' is big-endian, and header_bytes" if has_no_header else ""
        yield words.byteswap(), f"with their bytes swapped; {remedy}{hint}"
    if has_no_header and size < 4:
        whole = data[: len(data) // (2 * size) * 2 * size]
        yield whole.view(f"u{2 * size}"), f"as words of {2 * size} bytes; check dtype"
        for period, name in _PACKINGS.items():
            for top_byte in range(period):
                yield data[top_byte::period], f"as packed samples; give packing = '{name}'"


def _of_floats(words: np.ndarray) -> str | None:
    sizes = np.abs(words[np.isfinite(words) & (words != 0)].astype(np.float64))
    if words.itemsize != 4 or len(sizes) < 100:
        return None
    usual, large = np.percentile(sizes, [50, 95])
    jumps_about = np.median(np.abs(np.diff(np.log10(sizes)))) > 5
    if not (sizes.max() < 1e-25 or (large > 1e6 * usual and (large > 1e15 or jumps_about))):
        return None
    return (
        f"as float32, its samples run from {sizes.min():.0e} to {sizes.max():.0e}; "
        "check dtype, where '>f4' is big-endian, and header_bytes"
    )


def of_line_length(raw: np.ndarray) -> str | None:
    """Lines share their coarse shape, so the stream of samples repeats after one line and no sooner."""
    samples, box = raw.shape[1], max(raw.shape[1] // 32, 1)
    stream = raw[len(raw) // 2 - 8 :][:_MAX_LINES].astype(np.float64).ravel()
    sums = np.cumsum(stream - stream.mean())
    coarse = (sums[box:] - sums[:-box]) / box
    if not coarse.var() > 0.3 * stream.var():
        return None
    lags = np.arange(4 * samples + box)
    products = np.fft.irfft(np.abs(np.fft.rfft(coarse, 2 * len(stream))) ** 2)[lags]
    energy = np.cumsum(coarse**2)
    misfit = 1 - 2 * products / (energy[-1 - lags] + energy[-1] - np.concatenate([[0], energy[lags[:-1]]]))
    misfit[: np.argmax(misfit > 1)] = 1  # what has hardly moved fits too
    first = int(np.argmax(misfit <= 1.5 * misfit.min() + 0.003))
    period = first + int(np.argmin(misfit[first : first + 4 * box]))
    is_better = misfit[samples] > 3 * misfit[period] + 0.003
    is_part = period < 0.6 * samples and misfit[period] < 0.1
    if period < samples / 2.5 or abs(period - samples) <= samples / 100 + 2 or not (is_better or is_part):
        return None
    return f"its lines repeat after about {period} samples, not {samples}; check samples and dtype"


def of_axes(raw: np.ndarray, is_image: bool) -> str | None:
    """A source's spectrum, or tissue's depth, shapes each line. From line to line the level changes far less."""
    levels = raw.mean(axis=1, dtype=np.float64)
    # The lesser of two steps, since lines that are either dark or bright come from a shutter.
    among_lines = 2 * np.sort(np.diff(np.percentile(levels, [5, 35, 65, 95])))[1]
    brightest = raw[np.argsort(levels)[-max(len(raw) // 8, 2) :]].astype(np.float64)
    along_line, scatter = brightest.mean(axis=0).std(), np.median(brightest.std(axis=1))
    is_noisy = np.diff(brightest, axis=1).std() > 0.05 * scatter > 0
    is_drift = among_lines < 0.15 * abs(levels.mean())
    has_a_peak = levels.max() - max(levels[0], levels[-1]) > among_lines / 2
    if is_drift or not (has_a_peak and is_noisy and among_lines > 3 * along_line and among_lines > scatter):
        return None
    return (
        f"its level changes {among_lines / along_line:.0f} times more from line to line than along a line; "
        "if its axes are swapped, give --set source.axes=sample,line or frame,sample,line"
        + ("" if is_image else ", and if it is an image, give content")
    )
