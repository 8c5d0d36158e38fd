"""Respells a query's words so that sqlglot's own parser, of any version, reads Flink's dialect.

A parser of ours would have to override private methods, and cannot extend the compiled build.
So what the parser must not read itself is given to it as a parameter, a *stand-in*, and is
put into the tree afterwards.
"""

from sqlglot import exp
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType
from sqlglot.tokens import Tokenizer

from streamtable.sql.infixes import INFIXES, Infix, take_operands
from streamtable.sql.intervals import unit_named
from streamtable.sql.refusals import RefusalError
from streamtable.sql.window_calls import WINDOW_KINDS, settle_windows

_OWN_SYNTAX = {"CAST", "TRY_CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM", "FLOOR", "CEIL"}
_FOREIGN_SYNTAX = Parser.FUNCTION_PARSERS.keys() - _OWN_SYNTAX
_AFTER_TABLE = (TokenType.COMMA, TokenType.PARTITION_BY, TokenType.R_PAREN)
_QUOTED = (TokenType.STRING, TokenType.IDENTIFIER)
_OPERAND_ENDS = {
    *Parser.ID_VAR_TOKENS,
    *(Parser.PRIMARY_PARSERS.keys() - {TokenType.STAR}),
    *(TokenType.IDENTIFIER, TokenType.PLACEHOLDER, TokenType.R_PAREN, TokenType.R_BRACKET),
}
_INFIX_STARTS = {words[0] for words in INFIXES}
_FOR_SYSTEM_TIME = Tokenizer().tokenize("FOR TIMESTAMP")  # which every version knows
_END = Token(TokenType.SEMICOLON, "")


class Respelling:
    """The `words` to parse in place of those of a query, and the way back from their tree."""

    def __init__(self, original: list[Token]) -> None:
        self.words: list[Token] = []
        self._original, self._next = original, 0
        self._stand_ins: dict[str, tuple[exp.Expr, Infix | None]] = {}
        self._renamed: dict[str, str] = {}
        # For each open parenthesis, whether it is a window function's.
        self._in_window = [False]
        while self._next < len(original):
            self._respell_next()

    def restore(self, tree: exp.Expr) -> None:
        """Make the tree of `words` that of the query."""
        found = {}
        for node in list(tree.walk()):
            self._place(node)
            if isinstance(node, exp.Placeholder):
                found[node.name] = node
            elif isinstance(node, exp.Anonymous | exp.Identifier) and isinstance(node.this, str):
                node.set("this", self._renamed.get(node.this, node.this))
        for name, (node, infix) in reversed(self._stand_ins.items()):
            stand_in = found.get(name)
            if stand_in is None or _is_alias(stand_in):
                raise _unexpected(node)
            stand_in.replace(node)
            if infix and not take_operands(node, infix):
                raise _unexpected(node)
        settle_windows(tree)

    def _respell_next(self) -> None:
        word = self._peek()
        kind, name = word.token_type, word.text.upper()
        follows_dot = self._peek(-1).token_type == TokenType.DOT
        if parameter := self._parameter():
            self._stand_in(parameter, word)
        elif follows_dot and kind not in _QUOTED and name.isidentifier():
            self._rename(TokenType.VAR)  # a field may be named as a keyword is: a.null, a.case
        elif follows_dot:
            self._keep()
        elif kind == TokenType.INTERVAL and self._peek(-1).token_type != TokenType.ALIAS:
            self._interval()
        elif infix := self._infix():
            self._add(infix.like, word, "")
            self._stand_in(infix.make(), self._peek(-1), infix)
            if infix.has_right:
                self._add(infix.like, word, "")
        elif self._accept("FOR", "SYSTEM_TIME"):
            for synonym in _FOR_SYSTEM_TIME:
                self._add(synonym.token_type, word, synonym.text)
        elif kind == TokenType.PARTITION_BY and self._in_window[-1]:
            self._add(TokenType.COMMA, self._take(), "")
            self._keyword(word)
        elif self._peek(1).token_type == TokenType.FARROW and self._in_window[-1]:
            self._add(TokenType.VAR, self._take(), name)  # as OFFSET is also a keyword
        elif kind == TokenType.STRING or self._peek(1).token_type != TokenType.L_PAREN:
            self._keep()
        elif name in WINDOW_KINDS:
            self._window()
        elif name in _FOREIGN_SYNTAX:
            self._rename(kind)
        else:
            self._keep()

    def _parameter(self) -> exp.Expr | None:
        if self._accept("?"):
            return exp.Placeholder().update_positions(self._peek(-1))
        if self._peek(1).token_type in Parser.COLON_PLACEHOLDER_TOKENS and self._accept(":"):
            return exp.Placeholder(this=self._peek().text).update_positions(self._take())
        return None

    def _literal(self) -> exp.Expr | None:
        word = self._peek()
        if word.token_type not in (TokenType.STRING, TokenType.NUMBER):
            return None
        literal = exp.Literal(this=word.text, is_string=word.token_type == TokenType.STRING)
        return literal.update_positions(self._take())

    def _interval(self) -> None:
        keyword = self._take()
        negative = self._accept("-")
        if (amount := self._parameter() or self._literal()) is None:
            self._next -= negative
            self._add(TokenType.VAR, keyword)
            return
        unit = None
        if self._peek().token_type != TokenType.IDENTIFIER and unit_named(self._peek().text):
            unit = exp.Var(this=self._peek().text).update_positions(self._take())
            if self._accept("("):  # Flink's room for digits, as in SECOND(3)
                while self._peek().token_type in (TokenType.NUMBER, TokenType.COMMA):
                    self._take()
                if not self._accept(")"):
                    raise _refusal(self._peek(), "Expecting )")
        if self._accept("TO"):
            reason = "Write an interval in one unit, or as in INTERVAL '1h30m'"
            raise _refusal(self._peek(-1), reason)
        amount = exp.Neg(this=amount) if negative else amount
        self._stand_in(exp.Interval(this=amount, unit=unit), keyword)

    def _infix(self) -> Infix | None:
        word = self._peek().text.upper()
        if word not in _INFIX_STARTS:
            return None
        if word not in ("%", "IS") and self._peek(-1).token_type not in _OPERAND_ENDS:
            return None
        return next((infix for words, infix in INFIXES.items() if self._accept(*words)), None)

    def _window(self) -> None:
        self._keep()
        self._keep()
        self._accept("DATA", "=>")
        word = self._peek()
        if self._accept("TABLE") or word.token_type == TokenType.L_PAREN:
            self._in_window[-1] = True
            self._keyword(word)
            if (
                self._peek().token_type != TokenType.L_PAREN
                and self._peek(1).token_type in _AFTER_TABLE
            ):
                word = self._take()
                name = exp.Identifier(this=word.text, quoted=word.token_type in _QUOTED)
                self._stand_in(exp.Table(this=name.update_positions(word)), word)

    def _keyword(self, word: Token) -> None:
        """Make a keyword among a window function's arguments one of them."""
        self._stand_in(exp.Var(this=word.text), word)
        self._add(TokenType.COMMA, word, "")

    def _stand_in(self, node: exp.Expr, place: Token, infix: Infix | None = None) -> None:
        if "start" not in node.meta:
            node.update_positions(place)
        self._stand_ins[name := f"\0{len(self.words)}"] = node, infix
        self._add(TokenType.COLON, place, "")
        self._add(TokenType.VAR, place, name)

    def _rename(self, kind: TokenType) -> None:
        """Give the next word a text that means nothing to the parser."""
        self._renamed[unknown := f"\0{self._next}"] = self._peek().text
        self._add(kind, self._take(), unknown)

    def _keep(self) -> None:
        word = self._take()
        self._add(word.token_type, word)
        # sqlglot gives few nodes a place, but hands most the comments of one of their words.
        if word.token_type != TokenType.COMMA:
            self.words[-1].comments.append(str(self._next - 1))
        if word.token_type == TokenType.L_PAREN:
            self._in_window.append(False)
        elif word.token_type == TokenType.R_PAREN and len(self._in_window) > 1:
            self._in_window.pop()

    def _place(self, node: exp.Expr) -> None:
        numbers = [int(comment) for comment in node.pop_comments() if comment.isdecimal()]
        if numbers and "start" not in node.meta:
            node.update_positions(self._original[max(numbers)])

    def _add(self, kind: TokenType, place: Token, text: str | None = None) -> None:
        text = place.text if text is None else text
        # With this a call stays a name and its arguments, so that none is reordered or dropped.
        comments = [exp.SQLGLOT_ANONYMOUS]
        self.words.append(
            Token(kind, text, place.line, place.col, place.start, place.end, comments)
        )

    def _peek(self, ahead: int = 0) -> Token:
        index = self._next + ahead
        return self._original[index] if 0 <= index < len(self._original) else _END

    def _take(self) -> Token:
        self._next += 1
        return self._peek(-1)

    def _accept(self, *texts: str) -> bool:
        """Take the next words if they are these."""
        words = map(self._peek, range(len(texts)))
        if tuple(word.token_type not in _QUOTED and word.text.upper() for word in words) != texts:
            return False
        self._next += len(texts)
        return True


def _is_alias(node: exp.Expr) -> bool:
    return node.arg_key == "alias" or isinstance(node.parent, exp.TableAlias)


def _unexpected(node: exp.Expr) -> RefusalError:
    return RefusalError(node, "The query cannot be read. This was not expected here.")


def _refusal(word: Token, reason: str) -> RefusalError:
    return RefusalError((word.start, word.end), f"The query cannot be read. {reason}.")
