"""Turns one input's bytes into text.

charset-normalizer and chardet do not serve here. Held to these encodings, they take short files for
UTF-16 or other scripts for Windows-1252, and garble them in silence.
"""

import codecs
import json
import re
from collections.abc import Iterator

from streamtable import Error, PlanError
from streamtable.connect import UnfitValueError

_NOT_ASCII = re.compile(rb"[\x80-\xff]+")


class Charset:
    """An input's encoding: the one named, a form of Unicode, or else Windows-1252.

    Windows-1252 may first show long after the start, so it is decoded a line at a time, and
    positions count its own bytes. Any other is turned into UTF-8, whose bytes they count.

    Attributes:
        name: As far as the input has shown it.
    """

    def __init__(self, named: str | None, input_name: str) -> None:
        self.name = "utf-8"
        self._named, self._input = named, input_name
        self._may_be_windows = False

    def transcoded(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """Yield blocks as `decode` takes them, with no byte-order mark."""
        start = b""
        for block in blocks:
            if len(start := start + block) >= len(codecs.BOM_UTF32) or b"\n" in start:
                break
            if not block:
                yield b""
        self.name = codecs.lookup(self._named or _form_of_unicode(start)).name
        if self.name == "utf-8":
            self._may_be_windows = self._named is None
            yield start.removeprefix(codecs.BOM_UTF8)
            yield from blocks
            return
        decoder = codecs.getincrementaldecoder(self.name)()
        try:
            yield decoder.decode(start).removeprefix("\ufeff").encode()
            for block in blocks:
                yield decoder.decode(block).encode()
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise Error(
                f"{self._input} is not valid {self.name} text ({error}). "
                "Name its encoding with encoding=."
            ) from None

    def check(self, sample: bytes) -> None:
        """Rule Windows-1252 out where the sample shows that it would garble the text."""
        if not self._may_be_windows:
            return
        runs = [] if sample.isascii() else _NOT_ASCII.findall(sample.rstrip(bytes(range(128, 256))))
        invalid = [run for run in runs if run.decode(errors="ignore").encode() != run]
        self._may_be_windows = len(invalid) * 2 >= len(runs)
        # Western text has an accent here and there; other scripts have whole words of them.
        words = [run for run in invalid if len(run) > 3]
        foreign = len(words) > 1 and sum(map(len, words)) * 2 > sum(map(len, invalid))
        if foreign and self._may_be_windows:
            raise PlanError(
                f"{self._input} is neither UTF-8 nor Windows-1252 text. Name its encoding, "
                'such as encoding="cp1251", "shift_jis" or "gbk".'
            )
        if invalid and self._may_be_windows:
            self.name = "cp1252"

    def decode(self, data: bytes) -> str:
        """Return part of the input as text."""
        try:
            return data.decode()
        except UnicodeDecodeError:
            if not self._may_be_windows:
                raise UnfitValueError("it is not UTF-8, as the rest of the file is") from None
        if b"\n" in data:
            return "\n".join(map(self.decode, data.split(b"\n")))
        try:
            return data.decode("cp1252")
        except UnicodeDecodeError:
            raise UnfitValueError(
                "it is neither UTF-8 nor Windows-1252; name the encoding with encoding="
            ) from None


def _form_of_unicode(start: bytes) -> str:
    if not any(start[:4]):  # a log that was truncated under its writer starts with zeros
        return "utf-8"
    # The call judges four bytes: a mark, or else the zeros in Latin letters.
    found = [json.detect_encoding(start[at : at + 4]) for at in range(0, min(len(start), 200), 4)]
    marked = found[0] in ("utf-8-sig", "utf-16", "utf-32")
    return found[0].removesuffix("-sig") if marked else max(found, key=found.count)
