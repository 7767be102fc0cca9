"""From a file's bytes to UTF-8."""

import codecs

import chardet

from foldwise.errors import InputError

# What spreadsheets save. Left to choose from every encoding, chardet misreads many short tables.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp874", "cp949")


def as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, tuple[str, ...]]:
    """The text in UTF-8, which is what Polars reads, and a note if it was found to be in another encoding."""
    name = encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)["encoding"]
    if name is None:
        raise InputError("It is not text, a workbook or Parquet. If it is text, name its encoding with --encoding.")
    try:
        if (name := codecs.lookup(name).name) in ("ascii", "utf-8", "utf-8-sig"):
            return data.removeprefix(codecs.BOM_UTF8), ()
        text = data.decode(name).encode().removeprefix(codecs.BOM_UTF8)
    except LookupError:
        raise InputError(f'No encoding "{name}". Try one such as utf-8, cp1252 or shift_jis.') from None
    except UnicodeError as error:
        raise InputError(f"It is not {name} text ({error}). Name its encoding with --encoding.") from None
    if encoding:
        return text, ()
    return text, (f"The text was read as {name}. If letters look wrong, name its encoding with --encoding.",)
