"""Text to sqlglot's syntax tree, with Flink's window functions and a place on every node."""

import itertools
from typing import Any, ClassVar, TypeVar

from sqlglot import errors, exp, parser, tokens
from sqlglot.dialects.dialect import Dialect
from sqlglot.tokenizer_core import Token, TokenType

from streamtable.sql.intervals import unit_named
from streamtable.sql.refusals import RefusalError
from streamtable.types.errors import Error

E = TypeVar("E", bound=exp.Expr)

WINDOW_EXAMPLE = "FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '5' SECOND))"
LONGEST_QUERY = 1_000_000

_OWN_SYNTAX = ("CAST", "TRY_CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM", "FLOOR", "CEIL")
_AMOUNTS = (TokenType.STRING, TokenType.NUMBER, TokenType.COLON, TokenType.PLACEHOLDER)
_QUERY_STARTS = (TokenType.SELECT, TokenType.WITH, TokenType.L_PAREN)


class WindowCall(exp.Expression):
    """`TUMBLE`, `HOP` or `SESSION` of a table; `expressions` are the arguments after it."""

    arg_types: ClassVar = {"this": True, "kind": True, "partition": False, "expressions": False}


class _Tokenizer(tokens.Tokenizer):
    IDENTIFIERS: ClassVar = ["`", '"']
    KEYWORDS: ClassVar = {
        **{word: kind for word, kind in tokens.Tokenizer.KEYWORDS.items() if word != "SESSION"},
        "TIMESTAMP_LTZ": TokenType.TIMESTAMPLTZ,
    }


class _Parser(parser.Parser):
    IS_PREDICATE_PRECEDENCE = parser.IsPredicatePrecedence.LOW  # `a > b IS NULL` tests `a > b`
    # A call stays a name and its arguments, so that sqlglot neither reorders nor drops any.
    FUNCTIONS: ClassVar = {}
    FUNCTION_PARSERS: ClassVar = {
        **{name: parser.Parser.FUNCTION_PARSERS[name] for name in _OWN_SYNTAX},
        **dict.fromkeys(("TUMBLE", "HOP", "SESSION", "CUMULATE"), lambda self: self._window_call()),
    }

    def expression(
        self, instance: E, token: Token | None = None, comments: list[str] | None = None
    ) -> E:
        if "start" not in instance.meta and self._prev:
            instance.update_positions(self._prev)
        return super().expression(instance, token, comments)

    def _parse_interval(self, *args: Any, **kwargs: Any) -> exp.Interval | None:
        keyword = self._curr
        if keyword.token_type != TokenType.INTERVAL:
            return None
        if self._next.token_type not in (*_AMOUNTS, TokenType.DASH):
            return None
        self._advance()
        negative = self._match(TokenType.DASH)
        amount = self._parse_placeholder() or self._parse_string() or self._parse_number()
        unit = None
        if self._curr.token_type != TokenType.IDENTIFIER and unit_named(self._curr.text):
            self._advance()
            unit = self.expression(exp.Var(this=self._prev.text))
            if self._match(TokenType.L_PAREN):  # Flink's room for digits, as in SECOND(3)
                self._parse_csv(self._parse_number)
                self._match_r_paren()
        if self._curr.text.upper() == "TO":
            self.raise_error("Write an interval in one unit, or as in INTERVAL '1h30m'")
        amount = exp.Neg(this=amount) if negative and amount else amount
        return self.expression(exp.Interval(this=amount, unit=unit), keyword)

    def _window_call(self) -> WindowCall:
        name = self._tokens[self._index - 2]
        self._match_text_seq("DATA", "=>")
        if not self._match(TokenType.TABLE) and self._curr.token_type != TokenType.L_PAREN:
            self.raise_error(
                f"A window is a function of a table. Write {WINDOW_EXAMPLE} "
                "GROUP BY window_start, window_end",
                name,
            )
        if self._curr.token_type == TokenType.L_PAREN:
            table = self._parse_select(table=True, parse_subquery_alias=False)
        else:
            table = self._parse_table_parts()
        partition: list[exp.Expr | None] = []
        if self._match(TokenType.PARTITION_BY):
            several = self._curr.token_type == TokenType.L_PAREN
            partition = (
                self._parse_wrapped_csv(self._parse_column) if several else [self._parse_column()]
            )
            if not (partition and all(partition)):
                self.raise_error("PARTITION BY needs a column")
        rest = self._parse_csv(self._window_argument) if self._match(TokenType.COMMA) else []
        if self._curr.token_type != TokenType.R_PAREN:
            self.raise_error("Expecting )")
        call = WindowCall(this=table, kind=name.text.upper(), partition=partition, expressions=rest)
        return self.expression(call, name)

    def _window_argument(self) -> exp.Expr | None:
        if self._next.token_type != TokenType.FARROW:
            return self._parse_disjunction()
        name = self.expression(exp.Var(this=self._curr.text.upper()), self._curr)
        self._advance(2)
        return self.expression(exp.Kwarg(this=name, expression=self._parse_disjunction()))


class _Streamtable(Dialect):
    NULL_ORDERING = "nulls_are_last"
    Tokenizer = _Tokenizer
    Parser = _Parser


def parse(query: str) -> exp.Expr:
    """Return the tree of one query."""
    if len(query) > LONGEST_QUERY:
        raise RefusalError(
            (0, 0), f"A query may have {LONGEST_QUERY:,} characters. Pass long values by params=."
        )
    dialect = _Streamtable()
    tokenizer = dialect.tokenizer()
    try:
        words = tokenizer.tokenize(query)
    except errors.TokenError:
        read = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        start = len(query) - len(query[read:].lstrip())
        raise RefusalError((start, len(query)), "This quote or comment is never closed.") from None
    while words and words[-1].token_type == TokenType.SEMICOLON:
        words.pop()
    _check_words(words, query)
    try:
        reader = dialect.parser()
    except TypeError as error:
        raise Error(
            "SQL needs a dialect of its own, which the compiled build of sqlglot does not allow: "
            "pip uninstall sqlglotc"
        ) from error
    try:
        [tree] = reader.parse(words, query)
    except errors.ParseError as error:
        raise _syntax_error(error, words) from None
    assert tree is not None
    return tree


def _check_words(words: list[Token], query: str) -> None:
    """Refuse the slips that sqlglot would pass over."""
    if not words or words[0].token_type not in _QUERY_STARTS:
        place = (words[0].start, words[0].end) if words else (0, 0)
        raise RefusalError(place, "A query starts with SELECT or WITH.")
    opened = []
    for word, following in itertools.zip_longest(words, words[1:]):
        kind, place = word.token_type, (word.start, word.end)
        between = query[word.end + 1 : None if following is None else following.start]
        if kind == TokenType.SEMICOLON:
            raise RefusalError(place, "Only one query can be given. Join several with WITH.")
        if between.lstrip().startswith("/*+"):
            raise RefusalError(place, "The hint after this is not supported. Leave it out.")
        if kind == TokenType.L_PAREN:
            opened.append(place)
        elif kind == TokenType.R_PAREN and opened:
            opened.pop()
        if following is None:
            break
        if kind == TokenType.NUMBER and word.end + 1 == following.start:
            if following.token_type == TokenType.VAR:
                reason = "This is not a number. A duration is written INTERVAL '5' SECOND."
                raise RefusalError((word.start, following.end), reason)
        elif following.token_type == TokenType.COMMA and kind in (
            TokenType.COMMA,
            TokenType.L_PAREN,
        ):
            raise RefusalError((following.start, following.end), "A value is missing here.")
    if opened:
        raise RefusalError(opened[-1], "This parenthesis is never closed.")


def _syntax_error(error: errors.ParseError, words: list[Token]) -> RefusalError:
    detail = error.errors[0] if error.errors else {}
    place = detail.get("line"), detail.get("col")
    word = next((word for word in words if (word.line, word.col) == place), words[-1])
    reason = str(detail.get("description", error))
    if reason.startswith("Required keyword") or "<Token" in reason:
        reason = "Something is missing here"
    elif reason.startswith("Invalid expression"):
        reason = "This was not expected here"
    if word.token_type != TokenType.VAR and word.text.isalpha():
        reason += f". If {word.text} is a name, write `{word.text}`"
    return RefusalError((word.start, word.end), f"The query cannot be read. {reason.rstrip('.')}.")
