"""The order of a folder's files, by the numbers in their names."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

from liveoct import InputError
from liveoct_drivers.files.notices import log

Dot = Literal["decimal", "separator"]
Key = tuple[Any, ...]
"""Of a name: texts, with a number after each."""
CHOOSE = "choose with --set source.files=PATTERN"
_STEP_TOLERANCE = 0.02
_CLOCKS_BY_DIGITS = {4: "%H%M", 6: "%H%M%S", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


class Series(NamedTuple):
    paths: list[Path]
    gaps: list[int] | None
    """For each, the frames that are missing before it. None if that can't be told."""
    frame_pitch_um: float | None = None
    rises: bool | None = None
    """Whether they go the way of their right-handed normal, if they have places."""


def form_of(path: Path) -> str:
    """What the names of a series have in common: all but their numbers."""
    return re.sub(r"[-+]?\d+(\.\d+)*", "#", _stem(path))


def in_natural_order(paths: list[Path]) -> list[Path]:
    from natsort import natsorted, ns

    return natsorted(paths, key=_stem, alg=ns.INT)


def numbered_series(paths: list[Path], dot: Dot | None) -> Series:
    forms = {form_of(path): path.name for path in in_natural_order(paths)}
    if len(forms) > 1 and any("#" in form for form in forms):
        one, other, *_ = forms.values()
        raise InputError(f"{paths[0].parent} holds {one} and {other}, which are not of one series; {CHOOSE}")
    stems = _with_only_true_signs(_with_commas_as_dots([_stem(path) for path in paths]))
    keys = _keys(stems, dot or _meaning_of_dots(stems, paths[0].parent))
    order = sorted(range(len(paths)), key=keys.__getitem__)
    for before, after in pairwise(order):
        if keys[before] == keys[after]:
            names = f"{paths[before].name} and {paths[after].name}"
            raise InputError(f"{paths[0].parent} holds {names}, whose order their names don't tell; {CHOOSE}")
    # Numbers count frames only if just one of them varies.
    columns = zip(*(keys[index][1::2] for index in order), strict=False)
    varying = [column for column in columns if len(set(column)) > 1]
    ordered = [paths[index] for index in order]
    if len(varying) != 1:
        return Series(ordered, None)
    return Series(ordered, gaps_before(ordered, _steps(varying[0])))


def _steps(numbers: Sequence[float]) -> Sequence[Fraction | float]:
    """In seconds, if all can be times or dates: 120100 comes straight after 120059. A counter begins with zeros."""
    digits = 2 * math.ceil(len(str(numbers[-1])) / 2)
    if digits in _CLOCKS_BY_DIGITS and numbers[0] >= 10 ** (digits - 2):
        with suppress(ValueError):
            times = [datetime.strptime(str(number).zfill(digits), _CLOCKS_BY_DIGITS[digits]) for number in numbers]
            return [(after - before).total_seconds() for before, after in pairwise(times)]
    return [Fraction(after) - Fraction(before) for before, after in pairwise(numbers)]


def gaps_before(paths: list[Path], steps: Sequence[Fraction | float]) -> list[int]:
    """For each file, from the steps between them. Only a series that is mostly even shows what it lacks."""
    least = min(steps, default=0)
    if least <= 0:
        return [0] * len(paths)
    multiples = [step / least for step in steps]
    gaps = [0, *(round(multiple) - 1 for multiple in multiples)]
    even = sum(multiple < 1 + _STEP_TOLERANCE for multiple in multiples)
    are_whole = all(abs(float(multiple - round(multiple))) < _STEP_TOLERANCE for multiple in multiples)
    is_mostly_even = 2 * even > len(steps) or (2 * even == len(steps) and are_whole)
    if is_mostly_even and sum(gaps) <= len(paths):
        return gaps
    if is_mostly_even or are_whole:
        after = gaps.index(max(gaps))
        log.warning(
            "%s: files may be missing, as between %s and %s, but too many to become gaps",
            *(paths[0].parent, paths[after - 1].name, paths[after].name),
        )
    return [0] * len(paths)


def _stem(path: Path) -> str:
    """A suffix of digits, as in scan.007, is a number."""
    stem = path.name if path.suffix[1:].isdecimal() else path.stem
    return unicodedata.normalize("NFKC", stem).replace("\N{MINUS SIGN}", "-").casefold()


def _with_commas_as_dots(stems: list[str]) -> list[str]:
    """As in 0,25. Beside a dot or a sign, as in 1.5,2 and 1,-2, a comma separates two numbers."""
    if any(re.search(r"\d(\.|,[-+])\d", stem) for stem in stems):
        return stems
    return [re.sub(r"(?<=\d),(?=\d)", ".", stem) for stem in stems]


def _with_only_true_signs(stems: list[str]) -> list[str]:
    """A hyphen is a minus after a separator, as in y_-1, or where other names lack it, as in y-1 and y0."""
    stems = [re.sub(r"\+(?=\d)|(?<!\d)\.|\.(?!\d)", "", stem) for stem in stems]  # dots that aren't within a number
    parts = [re.split(r"(-?\d[\d.]*)", stem) for stem in stems]
    for index in range(1, min(map(len, parts)), 2):
        has_separator = re.search(r"[\s_=(\[,]$", parts[0][index - 1]) or (index == 1 and not parts[0][0])
        if not has_separator and all(own[index].startswith("-") for own in parts):
            for own in parts:
                own[index] = own[index].replace("-", "_")
    return ["".join(own) for own in parts]


def _keys(stems: list[str], dot: Dot) -> list[Key]:
    from natsort import natsort_keygen, ns

    has_decimals = dot == "decimal" and any("." in stem for stem in stems)  # else floats would round long numbers
    key = natsort_keygen(alg=ns.SIGNED | (ns.FLOAT | ns.NOEXP if has_decimals else ns.INT))
    return [tuple(key(stem)) for stem in stems]


def _meaning_of_dots(stems: list[str], folder: Path) -> Dot:
    """1.10 comes after 1.9 if the dot separates two numbers, and before 1.2 if it is decimal."""
    if any(re.search(r"\.\d+\.", stem) for stem in stems):
        return "separator"
    fractions = [fraction for stem in stems for fraction in re.findall(r"\.(\d+)", stem)]
    if len({len(fraction) for fraction in fractions}) < 2 or not all("." in stem for stem in stems):
        return "decimal"
    if any(re.fullmatch(r"[1-9]\d*0", fraction) for fraction in fractions):
        return "separator"  # numbers of unequal length have no zeros at their end
    as_decimals, as_counters = (_keys(stems, dot) for dot in ("decimal", "separator"))
    by_decimals, by_counters = (sorted(range(len(stems)), key=keys.__getitem__) for keys in (as_decimals, as_counters))
    counters = sorted(set(map(int, fractions)))
    consecutive = sum(after - before == 1 for before, after in pairwise(counters))
    if by_decimals == by_counters or 2 * consecutive < len(counters) or any(re.match(r"0\d", own) for own in fractions):
        return "decimal"
    raise InputError(
        f"{folder}: dots or commas in its names may be decimal, or may separate two numbers, and the order differs; "
        "say which with --set source.dot=decimal or separator"
    )
