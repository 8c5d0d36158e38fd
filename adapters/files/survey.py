"""Looks at the start of a table's files when it is made, to find its format and columns."""

import logging
import threading
from contextlib import closing
from datetime import date, datetime
from pathlib import Path

from streamtable.adapters.files.columns import check_declared, inferred_field
from streamtable.adapters.files.csv_parser import CsvParser
from streamtable.adapters.files.heads import SAMPLE_BYTES, Head
from streamtable.adapters.files.inputs import Input
from streamtable.adapters.files.json_parser import (
    ArrayOfArraysParser,
    JsonArrayParser,
    JsonLinesParser,
)
from streamtable.adapters.files.options import ReadOptions
from streamtable.adapters.files.pieces import LinesParser, Parser
from streamtable.connect import Schema

_MOST_FILES = 100
_PARSERS = {"jsonl": JsonLinesParser, "json": JsonArrayParser, "lines": LinesParser}
_WIDER = {frozenset({int, float}): float, frozenset({date, datetime}): datetime}

logger = logging.getLogger("streamtable")


def parser_for(head: Head, options: ReadOptions, earlier: Parser | None) -> Parser:
    """Return the parser for a file, given that of the file before it."""
    if head.is_array_of_arrays:
        return ArrayOfArraysParser(head, options)
    if head.format in _PARSERS:
        return _PARSERS[head.format](head, options)
    return CsvParser(head, options, earlier)


def survey(paths: list[Path], options: ReadOptions) -> tuple[Input, Parser, Schema | None]:
    """Return the first file, its parser, and the columns of as many files as fill the sample."""
    seen: list[tuple[Input, Parser]] = []
    kinds: dict[str, set[type]] = {}
    for path in paths[:_MOST_FILES]:
        with closing(Input(path, options, threading.Event(), follow=options.follow)) as source:
            parser = parser_for(Head(source, options), options, seen[-1][1] if seen else None)
        seen.append((source, parser))
        if options.schema is not None:
            if isinstance(parser, CsvParser) and parser.places:
                check_declared(source.name, parser.places, options.schema)
            if isinstance(parser, LinesParser):
                check_declared(source.name, ["line"], options.schema)
            return source, parser, options.schema
        for name, field in (parser.infer() or {}).items():
            kinds.setdefault(name, set()).add(field.type)
        if sum(len(parser.head.data) for _, parser in seen) >= SAMPLE_BYTES:
            break
    for remark in next((parser.remarks for _, parser in seen if parser.remarks), []):
        logger.warning("%s", remark)
    source, parser = seen[0]
    is_text = isinstance(parser, CsvParser)
    schema = {name: inferred_field(_common(each, is_text)) for name, each in kinds.items()}
    return source, parser, schema or None


def _common(kinds: set[type], is_text: bool) -> type:
    if is_text:
        kinds = kinds - {object} or kinds  # that file had no value in the column
    if len(kinds) == 1:
        return next(iter(kinds))
    return _WIDER.get(frozenset(kinds), str if is_text else object)
