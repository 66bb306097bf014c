"""Formats whose library is not part of a bare install."""

from importlib import import_module
from pathlib import Path

from liveoct import InputError


def require_extra(extra: str, module: str, path: Path) -> None:
    """Refuse to begin a file that could not be written."""
    try:
        import_module(module)
    except ImportError as error:
        remedy = f"install the extra liveoct[{extra}], with pip install '.[{extra}]' in liveoct's folder"
        raise InputError(f"{path} needs {module} ({error}); {remedy}") from None
