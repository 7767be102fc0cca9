"""From a file's bytes to UTF-8."""

import codecs
from collections.abc import Callable, Iterator
from itertools import chain, islice

import chardet

from foldwise.errors import InputError

# What spreadsheets save. Left to choose from every encoding, chardet misreads many short tables.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp874", "cp949")
_AS_IT_IS = ("ascii", "utf-8", "utf-8-sig")
_TOP_BYTES, _TELLING_LINES = 8192, 2000


class Decoder:
    """`again` gives the blocks once more, where there may be several."""

    def __init__(self, encoding: str | None, again: Callable[[], Iterator[bytes]] | None = None) -> None:
        self._given = self._name = encoding
        self._again = again

    def as_utf8(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """The text in UTF-8, which is what Polars reads. While it is ASCII, its encoding stays open."""
        decoder, mark = None, codecs.BOM_UTF8
        try:
            for block in blocks:
                if self._given is None and (self._name is None or (self._name == "ascii" and not block.isascii())):
                    self._name = self._judged(block)
                self._name = codecs.lookup(self._name or "").name
                if self._name not in _AS_IT_IS:
                    decoder = decoder or _decoder(self._name)
                    block = decoder.decode(block).encode()
                yield block.removeprefix(mark)
                mark = b""
            if decoder and (rest := decoder.decode(b"", final=True)):
                yield rest.encode()
        except LookupError:
            raise InputError(f'No encoding "{self._name}". Try one such as utf-8, cp1252 or shift_jis.') from None
        except UnicodeError as error:
            raise InputError(f"It is not {self._name} text ({error}). Name its encoding with --encoding.") from None

    def _judged(self, block: bytes) -> str:
        """chardet tells the older encodings apart by the top of the text, so late accents are brought up to it."""
        has_early_accents = self._name is None and not block[:_TOP_BYTES].isascii()
        if (name := _detected(block)).lower().startswith(("ascii", "utf")) or has_early_accents:
            return name
        lines = _lines_beyond_ascii(iter([block]) if self._again is None else self._again())
        return _detected(b"".join(islice(lines, _TELLING_LINES)) or block)

    @property
    def notes(self) -> tuple[str, ...]:
        if self._given or self._name in (None, *_AS_IT_IS):
            return ()
        return (f"The text was read as {self._name}. If letters look wrong, name its encoding with --encoding.",)


def _detected(block: bytes) -> str:
    name = chardet.detect(block, max_bytes=len(block) + 1, include_encodings=ENCODINGS)["encoding"]
    if name is None:
        raise InputError("It is not text, a workbook or Parquet. If it is text, name its encoding with --encoding.")
    return name


def _lines_beyond_ascii(blocks: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for block in chain(blocks, [b"\n."]):
        *lines, rest = (rest + block).splitlines(keepends=True)
        yield from (line for line in lines if not line.isascii())


def _decoder(name: str) -> codecs.IncrementalDecoder:
    "".encode(name)  # Refuses codecs such as "zip", which do not give text.
    return codecs.getincrementaldecoder(name)()
