"""A task's folder. `task.json` has its settings and a digest of each file that its answers depend on."""

import hashlib
import json
import shutil
from pathlib import Path

from socore import ConfigError
from socore.app import replacing
from socore_learn.records import Json

FORMAT = 1
SETTINGS, SCHEMA, ADAPTER, WORK = "task.json", "schema.json", "adapter", ".learning"


def read_settings(folder: Path) -> Json:
    path = folder / SETTINGS
    if not path.is_file():
        unfinished = " Its `core learn` has not finished: run that again." * (folder / WORK).is_dir()
        raise ConfigError(f"{folder} is not a task, since it has no {SETTINGS}.{unfinished}")
    try:
        settings = json.loads(path.read_bytes())
        version, files = settings["format"], settings["files"]
    except (ValueError, LookupError, TypeError) as error:
        raise ConfigError(f"{path} is not what `core learn` writes: {error!r}.") from None
    if version != FORMAT:
        raise ConfigError(f"{folder} has the format {version}, and this release reads {FORMAT}. Upgrade it.")
    for name, expected in files.items():
        if not (folder / name).is_file() or digest(folder / name) != expected:
            raise ConfigError(
                f"{folder / name} is missing or has changed. Copy the task again, or learn again."
            )
    return dict(settings)


def write_task(folder: Path, settings: Json, files: dict[str, Path]) -> None:
    """Put a task in place of any that is there. `files` has the source of each, by its name."""
    earlier = _own_files(folder)
    for name, source in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        with source.open("rb") as old, replacing(folder / name) as new:
            shutil.copyfileobj(old, new)
    digests = {name: digest(folder / name) for name in files}
    write_json(folder / SETTINGS, {"format": FORMAT, **settings, "files": digests})
    for path in (folder / name for name in earlier - digests.keys()):
        path.unlink(missing_ok=True)
        if path.parent.is_dir() and not any(path.parent.iterdir()):
            path.parent.rmdir()


def check_writable(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise ConfigError(f"{folder} is a file. -o names a folder for the task.")
    if folder.is_dir() and any(folder.iterdir()) and not (_own_files(folder) or (folder / WORK).is_dir()):
        raise ConfigError(f"{folder} has files and is not a task. Give -o a new folder.")


def write_json(path: Path, data: object) -> None:
    with replacing(path) as file:
        file.write(json.dumps(data, indent=1).encode() + b"\n")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _own_files(folder: Path) -> set[str]:
    try:
        names = json.loads((folder / SETTINGS).read_bytes())["files"]
        return {name for name in names if (folder / name).resolve().is_relative_to(folder.resolve())}
    except (OSError, ValueError, LookupError, TypeError):
        return set()
