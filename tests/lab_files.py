"""Other programs' files, written from descriptions of their formats. No real one of these was to be had."""

import json
import struct
import zipfile
from pathlib import Path

import h5py
import numpy as np
import tifffile
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian

import liveoct

ELECTRONS = 50.0
IN_DB = {"content": "db", "db_per_count": 0.25}


def fringes(depth_px, frames=3, lines=20, samples=256, k=None, phase=0.0):
    """Counts of a reflector that is 10 pixels deeper in each frame, and their background."""
    k = np.arange(samples) if k is None else k
    background = 1000 + 600 * np.sin(np.linspace(0.3, 2.8, samples)) + 30 * np.cos(0.9 * np.arange(samples))
    starts = np.random.default_rng(0).uniform(0, 2 * np.pi, (frames, lines, 1))
    depths = depth_px + 10 * (np.arange(frames) % 5)[:, None, None]
    return np.rint(background + 100 * np.cos(2 * np.pi * depths * k / samples + starts + phase)), background.round()


def element(tag, content):
    if isinstance(content, dict):
        content = "".join(element(*item) for item in content.items())
    return f"<{tag}>{content}</{tag}>"


def thorlabs(path, entries, tables=(), *, zipped=True, slash="\\", **sections):
    """`entries` has, by name, an array or None for a missing file, and its attributes or None for an unlisted one."""
    listed = "".join(
        f"<DataFile {' '.join(f'{key}={str(value)!r}' for key, value in attributes.items())}>"
        f"data\\{name}.data</DataFile>"
        for name, (_, attributes) in reversed(entries.items())
        if attributes is not None
    )
    files = {"Header.xml": ('<?xml version="1.0"?>' + element("Ocity", {"DataFiles": listed, **sections})).encode()}
    files |= {f"data{slash}{name}.data": array for name, (array, _) in entries.items() if array is not None}
    files |= {f"data{slash}{name}.data": np.asarray(table, "<f4") for name, table in dict(tables).items()}
    if not zipped:
        Path(path, "data").mkdir(parents=True)
        for name, content in files.items():
            Path(path, name.replace("\\", "/")).write_bytes(content)
        return Path(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, bytes(content))
    return Path(path)


def raw_entry(lines, reference=None, between=0, dtype="<u2"):
    """With 5 lines of reference, and then so many of the scanner's way back."""
    parts, attributes = [], {"Type": "Raw", "BytesPerPixel": np.dtype(dtype).itemsize}
    if reference is not None:
        parts += [np.tile(reference, (5, 1)), np.ones((between, len(reference)))]
        attributes |= {"ApoRegionStart0": 0, "ApoRegionEnd0": 5}
    if lines is not None:
        first = sum(map(len, parts))
        parts.append(lines)
        attributes |= {"ScanRegionStart0": first, "ScanRegionEnd0": first + len(lines)}
    block = np.vstack(parts).astype(dtype)
    return block, attributes | {"SizeZ": block.shape[1], "SizeX": len(block)}


def octproz(stem, data, kind="raw", active="Virtual OCT System", record=(), acquisition=(), **processing):
    frames, lines, samples = data.shape
    sizes = {"bit_depth": 12, "width": samples * (1 if kind == "raw" else 2), "height": lines, "depth": frames}
    named = {} if active is None else {"main_active_system": active}
    sections = {
        "General": {"timestamp": "20260101_120000000"},
        "Virtual%20OCT%20System": sizes | {"buffers_per_volume": 1} | dict(acquisition),
        "main_window_settings": {"geometry": "@ByteArray(\\x1\\xd9%:;=)"} | named,
        "processing": {"bitshift": False, "resampling": False} | processing,
        "record": {"record_raw": True} | dict(record),
    }
    rows = (
        f"[{name}]\r\n" + "".join(f"{k}={str(v).lower() if isinstance(v, bool) else v}\r\n" for k, v in keys.items())
        for name, keys in sections.items()
    )
    Path(f"{stem}_meta.txt").write_bytes("\r\n".join(rows).encode())
    data.tofile(f"{stem}_{kind}.raw")
    return Path(f"{stem}_{kind}.raw")


def vortex_npy(path, stack, volumes=None):
    """`volumes` is what the header claims."""
    shape = (len(stack) if volumes is None else volumes, *stack.shape[1:])
    header = f"{{'descr': '{stack.dtype.name}', 'fortran_order': False, 'shape': {shape}}}".ljust(243) + "\n"
    Path(path).write_bytes(b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header.encode() + stack.tobytes())
    return Path(path)


def vortex_mat(path, stack, volumes=None, order="<"):
    """Of uint16, in either byte order. Unfinished, it has no volumes and no bytes."""
    sizes, nbytes = (*stack.shape[:0:-1], len(stack) if volumes is None else volumes), stack.nbytes * (volumes is None)
    parts = struct.pack(f"{order}4I2I6I", 6, 8, 11, 0, 5, 20, *sizes, 0) + struct.pack(
        f"{order}I4s2I", 4 << 16 | 1, b"data", 4, nbytes
    )
    head = b"MATLAB 5.0 MAT-file".ljust(124) + struct.pack(f"{order}2H2I", 0x100, 0x4D49, 14, len(parts) + nbytes)
    Path(path).write_bytes(head + parts + stack.astype(f"{order}u2").tobytes())
    return Path(path)


def vortex_hdf5(path, stack, frames=None, matlab=False):
    """With only so many frames written."""
    with h5py.File(path, "w", userblock_size=512 * matlab) as file:
        shape = stack.shape
        data = file.create_dataset(
            "data", shape, stack.dtype, maxshape=(None, *shape[1:]), chunks=(1, 1, 1, *shape[3:])
        )
        for place in list(np.ndindex(shape[:2]))[:frames]:
            data[place] = stack[place]
        data.attrs.update({"MATLAB_class": np.bytes_(stack.dtype.name)} if matlab else {})
    return Path(path)


def mat73(path, **variables):
    """A dict is a struct, and a list is a cell array."""

    def add(group, name, value):
        if isinstance(value, dict):
            item, kind = group.create_group(name), "struct"
            for field in value.items():
                add(item, *field)
        elif isinstance(value, list):
            store = file.require_group("#refs#")
            references = [[add(store, f"r{len(store)}", own).ref] for own in value]
            item, kind = group.create_dataset(name, data=references, dtype=h5py.ref_dtype), "cell"
        else:
            stored = np.ascontiguousarray(np.atleast_2d(value).T)
            if stored.dtype.kind == "c":
                stored = stored.view([("real", value.real.dtype), ("imag", value.real.dtype)])
            item = group.create_dataset(name, data=stored, compression="gzip")
            kind = "char" if name == "note" else value.real.dtype.name
        item.attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    with h5py.File(path, "w", userblock_size=512) as file:
        for variable in variables.items():
            add(file, *variable)
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return Path(path)


def myoct(path, db, **axes):
    """`db` is (frame, depth, line)."""
    low, high = float(np.nanmin(db)), float(np.nanmax(db))
    counts = np.nan_to_num(np.rint((db - low) / (high - low) * 65_534 + 1)).astype(np.uint16)
    header = json.dumps({"metadata": axes, "clim": [high, low], "version": 3})
    tifffile.imwrite(path, counts, software=header, compression="packbits", photometric="minisblack", metadata=None)
    return Path(path)


def tissue(surface_px=20, depths=96, lines=32, seed=0):
    """(depth, line) uint8: a logarithmic image with speckle, at 0.25 dB a count."""
    below = np.arange(depths)[:, None] - surface_px
    power = 10 + np.where(below >= 0, 3e4 * np.exp(-0.06 * np.maximum(below, 0)), 0)
    speckle = np.random.default_rng(seed).exponential(size=(depths, lines))
    return np.clip(40 * np.log10(power * speckle), 0, 255).astype(np.uint8)


def dicom(path, pixels, photometric="MONOCHROME2", syntax=ExplicitVRLittleEndian, **elements):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID, dataset.SeriesInstanceUID = "1.2.840.10008.5.1.4.1.1.7", "1.2", "1.3"
    dataset.set_pixel_data(pixels, photometric, 8 * pixels.itemsize, generate_instance_uid=False)
    dataset.update(elements)
    if syntax.is_compressed:
        dataset.compress(syntax, generate_instance_uid=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)
    return Path(path)


def counts_in(source, system=IN_DB, **settings):
    """(frame, depth, line): the counts of a logarithmic image, from the power that liveoct gives."""
    with liveoct.open(source, system, {f"source.{key}": value for key, value in settings.items()}) as feed:
        power = np.array([frame["intensity"].T for frame in feed])
        return (10 * np.log10(power) / feed.description.system.db_per_count).round(2)


def description_of(source, system=IN_DB, **settings):
    with liveoct.open(source, system, {f"source.{key}": value for key, value in settings.items()}) as feed:
        return feed.description
