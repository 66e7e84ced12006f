"""What a cell's number format says that its number is: a date, a time, a code, or just a number."""

import re
from dataclasses import dataclass

from ftran.formats.xlsx_package import Package, damaged

_BUILT_IN = {
    **dict.fromkeys(
        (14, 15, 16, 17, *range(27, 32), 36, 50, 51, 54, 57, 58, *range(71, 75), 81), "yyyy-mm-dd"
    ),
    **dict.fromkeys((18, 19, 20, 21, 32, 33, 45, 75, 76, 78), "hh:mm:ss"),
    # These are dates in some East Asian locales and times in others: the number tells which.
    **dict.fromkeys((34, 35, 52, 53, 55, 56), "hh:mm:ss"),
    **dict.fromkeys((22, 77), "yyyy-mm-dd hh:mm"),
    **dict.fromkeys((46, 79), "[h]:mm:ss"),
    **dict.fromkeys((47, 80), "mm:ss.0"),
}
_MAX_CODE = 1_000  # Excel takes 255 characters.
_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|am/pm|a/p|e[-+]|.', re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Moment:
    has_date: bool
    has_time: bool
    elapsed: bool = False
    """Hours run past 24."""
    has_fraction: bool = False


@dataclass(frozen=True)
class Mask:
    """A format that makes a code of a whole number, such as 00000 or 000-00-0000."""

    literals: tuple[str, ...]
    """What stands before each digit, and after the last."""


Style = Moment | Mask


def read_styles(package: Package, part: str) -> dict[int, Style]:
    """By a cell's `s`, the styles that make more of a number than a number."""
    found = package.elements(part, "numFmts/numFmt", "cellXfs/xf")
    codes = {str(number): code for number, code in _BUILT_IN.items()}
    codes |= {each.get("numFmtId", ""): each.get("formatCode", "") for each in found["numFmts/numFmt"]}
    if max(map(len, codes.values())) > _MAX_CODE:
        raise damaged(f"it has a number format of over {_MAX_CODE:,} characters")
    styles = {number: style_of(code) for number, code in codes.items()}
    used = (styles.get(each.get("numFmtId", "0")) for each in found["cellXfs/xf"])
    return {index: style for index, style in enumerate(used) if style}


def style_of(code: str) -> Style | None:
    tokens = _TOKEN.findall(code)
    for_positives = tokens[: tokens.index(";")] if ";" in tokens else tokens
    return _moment([token.lower() for token in for_positives]) or _mask(for_positives)


def _moment(tokens: list[str]) -> Moment | None:
    signs = "".join(token for token in tokens if len(token) == 1)
    elapsed = any(re.fullmatch(r"\[(?:h+|m+|s+)\]", token) for token in tokens)
    # Letters beside digit places are a unit that its writer did not quote, such as 0.00 USD.
    if re.search("[0#?]", re.sub(r"(?:(?<=s)|^)[.,]0+", "", signs) if elapsed or "s" in signs else signs):
        return None
    has_time = elapsed or bool({"h", "s", "am/pm", "a/p"} & {*tokens})
    has_date = bool({"y", "d"} & {*tokens}) or ("m" in tokens and not has_time)
    if "general" in tokens or not (has_date or has_time):
        return None
    return Moment(has_date, has_time, elapsed, "0" in signs)


def _mask(tokens: list[str]) -> Mask | None:
    literals = [""]
    for token in tokens:
        if token == "0":
            literals.append("")
        elif token[0] in '"\\':
            literals[-1] += token[1:-1] if token[0] == '"' else token[1:]
        elif token in "-+() ":
            literals[-1] += token
        elif token.startswith(("[<", "[>", "[=")) or token[0] not in "[_*":
            return None
    return Mask(tuple(literals)) if len(literals) > 2 else None
