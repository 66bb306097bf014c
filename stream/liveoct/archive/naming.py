"""The names of an archive's outputs, which all come from `--out`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from liveoct.files.outputs import split_name
from liveoct.model.errors import InputError


def table_for(out: Path) -> Path:
    stem, _ = split_name(out)
    return out.with_name(f"{stem}.summary.csv")


def outputs_for(sources: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Named by each source's stem or, where two share theirs, by all that tells their paths apart."""
    if not sources:
        raise InputError("give at least one source")
    stem, suffix = split_name(out)
    paths = _without_common_folder(sources)
    by_stem = [(path.stem,) for path in paths]
    by_folders_and_stem = [(*path.parent.parts, path.stem) for path in paths]
    by_whole_path = [path.parts for path in paths]
    for parts_of_each in (by_stem, by_folders_and_stem, by_whole_path):
        names = ["-".join((stem, *parts)) + suffix for parts in parts_of_each]
        if len({name.casefold() for name in names}) == len(sources):
            return {source: out.with_name(name) for source, name in zip(sources, names, strict=True)}
    raise InputError("two sources have names too alike, and would share an output; process them one at a time")


def check_no_source_is_an_output(as_typed: Mapping[Path, str], outputs: Mapping[Path, Path], out: Path) -> None:
    """As when `*.h5` takes in what the last call has written. A side file has one more part in its name."""
    output_stems = {split_name(output)[0].casefold() for output in outputs.values()}
    folder, output_suffix = out.parent.resolve(), split_name(out)[1].lower()
    for source, name in as_typed.items():
        stem, suffix = split_name(source)
        if suffix.lower() != output_suffix or source.parent.resolve() != folder:
            continue
        stem = stem.casefold()
        if stem in output_stems or stem.rpartition("-")[0] in output_stems:
            raise InputError(f"{name} is a source, and is named like an output; choose another --out")


def _without_common_folder(sources: Sequence[Path]) -> list[Path]:
    if len({source.anchor for source in sources}) > 1:  # on several drives
        return [source.relative_to(source.anchor) for source in sources]
    common = os.path.commonpath([source.parent for source in sources])
    return [source.relative_to(common) for source in sources]
