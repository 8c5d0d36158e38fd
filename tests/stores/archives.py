"""A case's archive: its store, the results given before it, and any files that the job had."""

import zipfile
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "data"
STORE = "state.db"
_RESULTS = "results.txt"


def path_of(version, kind, name):
    return FOLDER / f"format-{version}" / kind / f"{name}.zip"


def pack(path, folder, results):
    """Archive all that is in `folder`. This raises if the case has an archive already."""
    path.parent.mkdir(parents=True, exist_ok=True)
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    members = {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
    members[_RESULTS] = "".join(f"{line}\n" for line in results).encode()
    with zipfile.ZipFile(path, "x") as archive:
        for member, data in members.items():
            archive.writestr(zipfile.ZipInfo(member), data, zipfile.ZIP_DEFLATED, 9)


def unpack(version, kind, name, folder):
    """Put the store and the files in `folder`, and return the results given before the store."""
    with zipfile.ZipFile(path_of(version, kind, name)) as archive:
        archive.extractall(folder, set(archive.namelist()) - {_RESULTS})
        return archive.read(_RESULTS).decode().splitlines()
