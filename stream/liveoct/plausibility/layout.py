"""Whether bytes were cut into samples, lines and axes as they were written. Each function gives a doubt, or None."""

from collections.abc import Iterator

import numpy as np

_MAX_WORDS = 1 << 15
_MAX_LINES = 32
_PACKINGS = {3: "Mono12p' or 'Mono12Packed", 5: "Mono10p", 7: "Mono14p"}
"""By the bytes after which the packing repeats."""


def of_words(raw: np.ndarray) -> str | None:
    """Neighbouring samples differ by a small share of their type's range. Misread ones jump about in all of it."""
    middle = len(raw) // 2  # the first lines are often dark
    words = raw[middle : middle + _MAX_WORDS // raw.shape[1] + 1].ravel()
    if words.dtype.kind == "f":
        return _of_floats(words)
    declared = _roughness(words)
    readings = [(_roughness(other), remedy) for other, remedy in _other_readings(words)]
    best, remedy = min((reading for reading in readings if reading[0]), default=(np.inf, ""))
    if declared < 0.01 or declared < 3 * best:
        return None
    return (
        f"as {words.dtype.name}, neighbouring samples differ by {declared:.1%} of their range, "
        f"but only by {best:.2%} {remedy}"
    )


def _roughness(words: np.ndarray) -> float:
    return float(np.abs(np.diff(words.astype(np.float64))).mean() / 256.0**words.itemsize)


def _other_readings(words: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
    data, size = words.view(np.uint8), words.itemsize
    other_sign = np.dtype(f"{'i' if words.dtype.kind == 'u' else 'u'}{size}")
    yield words.view(other_sign), f"as {other_sign.name}; check dtype"
    if size > 1 and np.ptp(data[::size]):  # else they are merely aligned to the left
        yield words.byteswap(), "with their bytes swapped; check dtype, where '>u2' is big-endian, and header_bytes"
    if size < 4:
        whole = data[: len(data) // (2 * size) * 2 * size]
        yield whole.view(f"u{2 * size}"), f"as words of {2 * size} bytes; check dtype"
        for period, name in _PACKINGS.items():
            for top_byte in range(period):
                yield data[top_byte::period], f"as packed samples; give packing = '{name}'"


def _of_floats(words: np.ndarray) -> str | None:
    sizes = np.abs(words[np.isfinite(words) & (words != 0)].astype(np.float64))
    if words.itemsize != 4 or len(sizes) < 100:
        return None
    # Closed forms may fall through many decades, but not from one sample to the next.
    if np.median(np.abs(np.diff(np.log10(sizes)))) < 5 and sizes.max() > 1e-35:
        return None
    return (
        f"as float32, its samples jump between {sizes.min():.0e} and {sizes.max():.0e}; "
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
    if period < samples / 4.5 or abs(period - samples) <= samples / 100 + 2 or not (is_better or is_part):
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
    if not (is_noisy and among_lines > 3 * along_line and among_lines > scatter):
        return None
    return (
        f"its level changes {among_lines / along_line:.0f} times more from line to line than along a line; "
        "if its axes are swapped, give --set source.axes=sample,line or frame,sample,line"
        + ("" if is_image else ", and if it is an image, give content")
    )
