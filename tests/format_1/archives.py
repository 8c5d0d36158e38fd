"""A case's archive: its store, the results given before it, and any files that the job had."""

import zipfile
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "data" / "format-1"
STORE = "state.db"
_RESULTS = "results.txt"


def path_of(kind, name):
    return FOLDER / kind / f"{name}.zip"


def pack(kind, name, folder, results):
    """Archive all that is in `folder`. This raises if the case has an archive already."""
    path_of(kind, name).parent.mkdir(parents=True, exist_ok=True)
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    members = {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
    members[_RESULTS] = "".join(f"{line}\n" for line in results).encode()
    with zipfile.ZipFile(path_of(kind, name), "x") as archive:
        for member, data in members.items():
            archive.writestr(zipfile.ZipInfo(member), data, zipfile.ZIP_DEFLATED, 9)


def unpack(kind, name, folder):
    """Put the store and the files in `folder`, and return the results given before the store."""
    with zipfile.ZipFile(path_of(kind, name)) as archive:
        archive.extractall(folder, set(archive.namelist()) - {_RESULTS})
        return archive.read(_RESULTS).decode().splitlines()
