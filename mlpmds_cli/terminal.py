"""Text that is safe to show on a terminal, whoever wrote it."""

import re

# Control codes but the tab, the marks that reorder a line, and bytes of a name that is not UTF-8.
_UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_line(text: str) -> str:
    r"""The text as one line, with each code that a terminal would obey spelled out, as `\x1b`."""
    return _UNSAFE.sub(lambda code: ascii(code[0])[1:-1].replace(r"\udc", r"\x"), text)


def escape_lines(text: str) -> str:
    """`escape_line` for each line of a text."""
    return "\n".join(map(escape_line, text.split("\n")))
