"""Writing a workbook's cell as the spreadsheet shows it."""

import re
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Any

from openpyxl.utils.datetime import WINDOWS_EPOCH, to_excel
from xlfmt import format_value

_BUILT_IN = {
    # openpyxl has the accounting format without its semicolons, and lacks the East Asian dates and times.
    44: r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)',
    **dict.fromkeys((*range(27, 32), 36, *range(50, 55), 57, 58), "yyyy-mm-dd"),
    32: "h:mm",
    33: "h:mm:ss",
}
_LITERAL = r'"[^"]*"|[\\_*].|\[[^\]]*\]'
_GENERAL = re.compile(r"(?i)general|g/\w+")
"""Matches the "General" format, which East Asian programs name in their own language, as in "G/標準"."""
_NUMERIC_DATE = re.compile(r"(?i)(?<![dmy])(?:dd?|mm?|yy|yyyy)(?:\\?[-/.](?:\\? )?(?:dd?|mm?|yyyy|yy)){2}(?![dmy])")


def shown(cell: Any, epoch: datetime) -> str:
    """Return the text of a cell under its number format. `epoch` is the day from which the workbook counts dates."""
    value = cell.value
    if value is None or isinstance(value, bool):
        return "" if value is None else str(value)
    code = _format_code(_BUILT_IN.get(cell.style_array.numFmtId) or cell.number_format)
    is_time = isinstance(value, date | time | timedelta)
    # Excel's "General" would round a long account number to 1.23457E+11.
    plain = f"{value:.15g}" if isinstance(value, float) else str(value)
    if code.lower() in ("", "@") or _GENERAL.fullmatch(code):
        return plain
    try:
        text = format_value(to_excel(value, epoch) if is_time else value, code, date1904=epoch != WINDOWS_EPOCH)
    except (ArithmeticError, ValueError):  # a number with hundreds of digits
        return plain
    # Excel has no dates before 1900 and no negative times, and shows ######## for them.
    return plain if text.startswith("####") else text.strip()


@lru_cache(maxsize=1000)
def _format_code(code: str) -> str:
    """Return the number format to apply in place of the workbook's `code`."""
    symbols = re.sub(_LITERAL, "", code)
    if not symbols.strip() and "[$" in code:  # a currency with no place for the number
        code += "General"
    code = re.sub(r'\[\$([^\]"-]+)[^\]]*\]', r'"\1"', code)  # xlfmt drops a [$€-407] that stands beside "General"
    if re.search("[0#?]", re.sub(r"(?i)s\.0+", "", symbols)):
        # A script may write a unit without quotes, as in `0.0 km`, and its letters are not parts of a date.
        return re.sub(rf"(?i)({_LITERAL}|general|e[+-])|[a-z]", lambda found: found[1] or f"\\{found[0]}", code)
    if re.search(r"(?i)g+e(?!neral)", symbols):  # xlfmt has no Japanese eras, and would leave their year ambiguous
        return "yyyy-mm-dd"
    # 03/04/26 is another day in another country, and Excel itself shows it in each reader's order.
    return _NUMERIC_DATE.sub("yyyy-mm-dd", code)
