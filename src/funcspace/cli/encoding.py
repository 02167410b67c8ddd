"""Printing to a stream whose encoding lacks some symbols, as on Windows and under LANG=C."""

import codecs
import io
import unicodedata

_HANDLER = "funcspace-spell-out"
_IN_ASCII = {
    "±": "+/-", "−": "-", "–": "-", "—": "-", "×": "x", "·": "*", "≤": "<=", "≥": ">=", "≈": "~",
    "≠": "!=", "→": "->", "√": "sqrt", "∞": "inf", "‖": "||", "…": "...", "½": "1/2",
    "¬": "~", "∧": "&", "∨": "|", "⊕": "^", "’": "'", "′": "'",
}  # fmt: skip


def spell_out_unencodable(stream: object) -> None:
    """Make a stream write "sigma" for a σ that it cannot encode, in place of failing."""
    codecs.register_error(_HANDLER, _spelled_out)
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors=_HANDLER)


def _spelled_out(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    words, raised = [], False
    for symbol in error.object[error.start : error.end]:
        was_raised, raised = raised, unicodedata.name(symbol, "").startswith("SUPERSCRIPT")
        words.append("^" * (raised and not was_raised) + _in_ascii(symbol))
    return "".join(words), error.end


def _in_ascii(symbol: str) -> str:
    match unicodedata.name(symbol, "").split():
        case ["GREEK", "SMALL", "LETTER", letter]:
            return letter.lower()
        case ["GREEK", "CAPITAL", "LETTER", letter]:
            return letter.capitalize()
        case ["SUPERSCRIPT" | "SUBSCRIPT", *_]:
            symbol = unicodedata.normalize("NFKC", symbol)
    # Any other letter is escaped, so that different labels stay different.
    return _IN_ASCII.get(symbol) or symbol.encode("ascii", "backslashreplace").decode("ascii")
