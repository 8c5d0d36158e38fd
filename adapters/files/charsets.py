"""Turns one input's bytes into text.

A detector such as charset-normalizer names one encoding from a sample. That cannot serve a log
whose first accent comes long after it, nor stored positions, which count Windows-1252's own bytes.
"""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain

from streamtable import Error, PlanError
from streamtable.connect import brief

_NOT_ASCII = re.compile(rb"[\x80-\xff]+")
_HALF_AN_EMOJI = (b"\xf0\x9f", b"\xed\xa0", b"\xe2\x80")  # or half a dash or a quotation mark

# What another encoding cannot read becomes a byte that UTF-8 cannot, for `decode` to report.
codecs.register_error("streamtable.stray", lambda error: ("\udcff", error.end))


class Charset:
    """An input's encoding: the one named, a form of Unicode, or else Windows-1252.

    Windows-1252 may first show long after the start, so it is decoded a line at a time, and
    positions count its own bytes. Any other is turned into UTF-8, whose bytes they count.

    Attributes:
        name: As far as the input has shown it.
        remark: A warning that text was replaced or guessed at, for the reader to give and clear.
        uncounted: How many bytes positions leave out, or None if they count other bytes.
    """

    def __init__(self, named: str | None, input_name: str) -> None:
        self.name = "utf-8"
        self.remark: str | None = None
        self.uncounted: int | None = None
        self._named, self._input = named, input_name
        self._may_be_windows = self._is_windows = False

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
            self.uncounted = len(codecs.BOM_UTF8) * start.startswith(codecs.BOM_UTF8)
            yield from chain([start[self.uncounted :]], blocks)
            return
        decode = codecs.getincrementaldecoder(self.name)("streamtable.stray").decode
        try:
            yield decode(start).removeprefix("\ufeff").encode(errors="surrogateescape")
            for block in blocks:
                yield decode(block).encode(errors="surrogateescape")
            yield decode(b"", True).encode(errors="surrogateescape")
        except UnicodeError as error:
            raise Error(
                f"{self._input} is not valid {self.name} text ({error}). "
                "Name its encoding with encoding=."
            ) from None

    def check(self, sample: bytes) -> None:
        """Rule Windows-1252 out where the sample shows that it would garble the text."""
        if not self._may_be_windows or sample.isascii():
            return
        runs = _NOT_ASCII.findall(sample.rstrip(bytes(range(128, 256))))
        odd = [
            run
            for run in runs
            if run.decode(errors="ignore").encode() != run and not run.startswith(_HALF_AN_EMOJI)
        ]
        self._may_be_windows = len(odd) * 2 >= len(runs)
        if not (odd and self._may_be_windows):
            return
        # Western text has an accent here and there; other scripts have whole words of them.
        words = [run for run in odd if len(run) > 3]
        if len(words) > 1 and sum(map(len, words)) * 2 > sum(map(len, odd)):
            raise PlanError(
                f"{self._input} is neither UTF-8 nor Windows-1252 text. Name its encoding, such as "
                'encoding="cp1251", "shift_jis" or "gbk", or "utf-8" if those are stray bytes.'
            )
        self.name = "cp1252"
        self._is_windows = len(odd) > 1  # one may as well be a stray byte

    def decode(self, data: bytes) -> str:
        """Return part of the input as text, with U+FFFD for what is no character."""
        try:
            return data.decode()
        except UnicodeDecodeError:
            if b"\n" in data:
                return "\n".join(map(self.decode, data.split(b"\n")))
        is_windows = self._is_windows or (self._may_be_windows and not _shows_utf_8(data))
        text = data.decode("cp1252" if is_windows else "utf-8", "replace")
        if "\ufffd" in text:
            self._note("bytes that are not valid text, which are read as U+FFFD", text)
        elif not self._is_windows:
            self._note("bytes that are not UTF-8, which are read as Windows-1252", text)
        return text

    def _note(self, what: str, text: str) -> None:
        self.remark = self.remark or (
            f"{self._input} has {what}, as in {brief(text)}. If it is in another encoding, name "
            "that with encoding=."
        )


def _shows_utf_8(line: bytes) -> bool:
    return not line.decode(errors="ignore").isascii() or any(h in line for h in _HALF_AN_EMOJI)


def _form_of_unicode(start: bytes) -> str:
    # The call judges four bytes: a mark, or else the zeros in Latin letters.
    found = [json.detect_encoding(start[at : at + 4]) for at in range(0, min(len(start), 200), 4)]
    marked = found and found[0] in ("utf-8-sig", "utf-16", "utf-32")
    return found[0].removesuffix("-sig") if marked else max(found, key=found.count, default="utf-8")
