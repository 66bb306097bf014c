"""A case: one folder of numbered recordings, which a run can go on with after a crash."""

from pathlib import Path

from liveoct.files.drafts import whole_files
from liveoct.ipc import wire
from liveoct.model.description import Description
from liveoct.model.errors import InputError
from liveoct.session.own_sinks import recording_suffix


class Case:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._lock = self.folder / "locked.txt"
        if not self.folder.parent.is_dir() or self.folder.is_file():
            raise InputError(
                f"--case {folder}: that folder can't be made; give a name, or a path in a folder that exists"
            )
        self.folder.mkdir(exist_ok=True, mode=0o750)

    def next_recording(self) -> Path:
        numbers = [int(path.stem) for path in self.folder.iterdir() if path.stem.isdecimal()]
        return self.folder / f"{max(numbers, default=0) + 1:04d}{recording_suffix()}"

    def lock_as(self, fingerprint: str | None) -> None:
        """The lock outlasts the run."""
        if fingerprint:
            with whole_files([self._lock], overwrite=True) as (draft,):
                draft.write_text(fingerprint)
        else:
            self._lock.unlink(missing_ok=True)

    def locked_as(self) -> str | None:
        return self._lock.read_text(encoding="ascii", errors="replace") if self._lock.exists() else None

    @staticmethod
    def fingerprint(description: Description) -> str:
        """Of the stages, their code and settings, and the calibration."""
        return wire.digest({"pipeline": description.pipeline, "system": description.system.model_dump()})
