"""A trained model's one file: a zip of `model.json` and, for a network, `network.onnx`. Nothing in it is code."""

import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, PositiveFloat, ValidationError, model_validator

from liveoct import ArraySpec, Description, InputError
from liveoct_plugins.models.decision import Limits, Part, specs_for
from liveoct_plugins.models.setup import Setup, first_difference, setup_of
from liveoct_plugins.models.svm import Svm

Method = Literal["fourier", "periodicity", "combined", "optical", "cnn", "svm"]
PRESET_OF = dict.fromkeys(get_args(Method), "breast") | {"optical": "brain", "cnn": "brain", "svm": "spectroscopy"}
MAX_CLASSES = 64
MAX_BYTES = {"model.json": 20_000_000, "network.onnx": 1_000_000_000}
DEMO_FOLDER = Path(__file__).with_name("demo")
ModelPath = Annotated[Path | None, Field(description="From liveoct train. The simulator has demo models.")]


class Model(Part):
    format: Literal[1] = 1
    method: Method
    classes: Annotated[list[str], Field(min_length=2, max_length=MAX_CLASSES)]
    setups: dict[str, Setup]
    """By the array that it reads."""
    scale: PositiveFloat = 1.0
    """Of its scores, so that probabilities came true on held-out subjects."""
    scores: dict[str, Any] | None = None
    """On those subjects. None if there were none."""
    is_demo: bool = False
    limits: Limits | None = None
    """Of a network's inputs."""
    templates: dict[Literal["line", "window"], dict[str, Any]] = Field(default_factory=dict)
    svm: Svm | None = None
    network: bytes = Field(default=b"", exclude=True)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        field, is_there = {
            "brain": ("limits", bool(self.limits)),
            "breast": ("templates", len(self.templates) == 2),
            "spectroscopy": ("svm", bool(self.svm and len(self.svm.offsets) == len(self.classes))),
        }[PRESET_OF[self.method]]
        if not is_there:
            raise ValueError(f"the field {field} is missing")
        if not all("kind of data" in setup for setup in self.setups.values()):
            raise ValueError("the field setups doesn't say whether its data were simulated")
        return self

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"{path}: no such model; check the path")
        try:
            with zipfile.ZipFile(path) as archive:
                members = {info.filename: info for info in archive.infolist() if info.filename in MAX_BYTES}
                for name, info in members.items():
                    if info.file_size > MAX_BYTES[name]:
                        raise InputError(f"{path}: its {name} is over the limit of {MAX_BYTES[name] // 10**6} MB")
                model = cls.model_validate_json(archive.read("model.json"))
                network = archive.read("network.onnx") if model.limits else b""
        except ValidationError as error:
            raise InputError(f"{path}: {explained(error)}") from None
        except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, ValueError, RuntimeError, OSError) as error:
            remedy = "use --pipeline onnx, with a card" if path.suffix.lower() == ".onnx" else "copy or train it again"
            raise InputError(f"{path} is damaged, or is not from liveoct train ({error}); {remedy}") from None
        return model.model_copy(update={"network": network})

    def save(self, path: Path) -> None:
        """The same model gives the same bytes."""
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in (("model.json", self.model_dump_json().encode()), ("network.onnx", self.network)):
                if content:
                    archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)

    def specs(self, description: Description, names: Collection[str], *more: str) -> dict[str, ArraySpec]:
        """Of a classifier's results, with what anyone who sees them must know."""
        remarks, notes = [], []
        if self.is_demo:
            remarks.append("demo model")
        if description.simulated:
            notes.append("a model of simulated tissue, which says nothing about patients")
        if not self.scores:
            remarks.append("not validated")
            notes.append("trained on one subject, so its probabilities are not calibrated")
        remark = f" ({', '.join(remarks)})" if remarks else ""
        specs = specs_for(self.classes, remark, [*notes, *more])
        return {name: specs[name] for name in names}


def explained(error: ValidationError, within: str = "") -> str:
    fault = error.errors()[0]
    field = ".".join(map(str, filter(None, (within, *fault["loc"]))))
    if field == "format":
        return f"it has format {fault['input']!r:.20}, from a later liveoct; upgrade to use it"
    text = fault["msg"].removeprefix("Value error, ") + "; copy or train it again"
    return f"field {field}: {text}" if field else text


def model_for(path: Path | None, preset: str, description: Description, array: str) -> tuple[Model, Path]:
    """The one at `path`, or else the demo model of a simulated instrument. Refused unless it belongs here."""
    demos = {file.stem: file for file in DEMO_FOLDER.glob("*.model")} if description.simulated else {}
    path = path or demos.get(f"{preset}-{description.system.name}")
    if not path:
        method = "cnn" if preset == "brain" else "combined"
        raise InputError(
            f"{description.source} needs a model of its own instrument; label some scans, run 'liveoct train {method} "
            "LABELS.csv --system FILE --out MODEL', and give that with --model"
        )
    model = Model.load(path)
    if PRESET_OF[model.method] != preset or array not in model.setups:
        raise InputError(f"{path} has the method {model.method}; use it with --pipeline {PRESET_OF[model.method]}")
    if difference := first_difference(model.setups[array], setup_of(description, array)):
        key, trained, now = difference
        raise InputError(
            f"{path.name} doesn't belong here: its {key} is {trained}, but this run's is {now}; "
            "give the system file and the settings that it was trained with, or train a model for these"
        )
    return model, path
