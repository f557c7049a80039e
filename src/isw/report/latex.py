"""A table as LaTeX that needs no package. Whatever a name holds, it is printed and never run."""

import re
import unicodedata

from isw._base.errors import printable
from isw._base.files import LATEX_OPENING
from isw.report.content import Cell, Table

WIDEST_IN_A_COLUMN = 55
"""Characters. A wider table spans both columns of a journal's page."""

_POWERS = dict(zip("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻", strict=True))
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi "
    "chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_MATHEMATICS = {
    **{
        letter: rf"\{name}"
        for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK.split(), strict=True)
    },
    **{letter: f"^{{{power}}}" for power, letter in _POWERS.items()},
    **{letter: letter for letter in "<>|"},
    **{"µ": r"\mu", "ℓ": r"\ell", "±": r"\pm", "×": r"\times", "−": "-", "≤": r"\leq", "≥": r"\geq"},
    **{"→": r"\to", "°": r"^{\circ}", "′": r"^{\prime}", "∞": r"\infty", "≈": r"\approx", "·": r"\cdot"},
}
_TEXT = {
    **{letter: f"\\{letter}" for letter in "#$%&_{}"},
    # After the \\ that ends a row, these would be read as its arguments.
    **{letter: f"{{{letter}}}" for letter in "[*"},
    **{"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "`": r"\`{}", '"': r"\texttt{\char34}"},
    **{"–": "--", "—": "---", "…": r"\ldots{}", "ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0307\u0308\u030a\u030c\u0327", "`'^~=.\"rvc", strict=True)
)
_PIECES = re.compile(rf"(?P<mathematics>[{''.join(_MATHEMATICS)}]+)|.[{''.join(_ACCENTS)}]?", re.DOTALL)
_NUMBER = re.compile(r"([-+]?\d[\d.]*)(?:e([-+]\d+))?")


def table_as_latex(table: Table, name: str, title: str) -> str:
    widths = [max(map(len, column)) + 2 for column in zip(table.header, *table.rows, strict=True)]
    kind = "table*" if sum(widths) > WIDEST_IN_A_COLUMN else "table"
    header, *rows = (" & ".join(map(_cell, row)) + r" \\" for row in (table.header, *table.rows))
    caption = " ".join([f"{title}.", *table.notes])
    lines = [
        LATEX_OPENING,
        rf"\begin{{{kind}}}",
        r"\centering",
        rf"\caption{{{escaped(caption)}}}",
        rf"\label{{tab:isw-{name.replace('_', '-')}}}",
        r"\smallskip",
        rf"\begin{{tabular}}{{l{'r' * (len(widths) - 1)}}}",
        *(r"\hline", header, r"\hline", *rows, r"\hline"),
        r"\end{tabular}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def escaped(text: str) -> str:
    """ASCII that prints `text`. A letter that plain LaTeX lacks is shown by its code, as [U+65E5]."""
    return _PIECES.sub(_piece, unicodedata.normalize("NFD", printable(text)))


def _piece(found: re.Match[str]) -> str:
    letter, accent = found[0][0], found[0][1:]
    if found["mathematics"]:
        # Adjoining powers, as in Φ⁻¹, become one.
        return "$" + " ".join(map(_MATHEMATICS.__getitem__, found[0])).replace("} ^{", "") + "$"
    if letter == "-" and found.string.startswith("-", found.end()):
        return "-{}"
    plain = _TEXT.get(letter, letter if letter.isascii() else f"{{[}}U+{ord(letter):04X}]")
    return rf"\{_ACCENTS[accent]}{{{plain}}}" if accent and letter.isalpha() else plain


def _cell(text: str) -> str:
    """Numbers get true minus signs and powers of ten."""

    def typeset(found: re.Match[str]) -> str:
        digits = found[1].replace("-", "−")
        power = str(int(found[2] or 0)).translate(str.maketrans(_POWERS))
        return f"{digits}×10{power}" if found[2] else digits

    return escaped((_NUMBER.sub(typeset, text) if isinstance(text, Cell) else text).strip())
