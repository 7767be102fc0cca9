"""From a file's bytes to UTF-8."""

import codecs
from collections.abc import Iterator

import chardet

from foldwise.errors import InputError

# What spreadsheets save. Left to choose from every encoding, chardet misreads many short tables.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp874", "cp949")
_AS_IT_IS = ("ascii", "utf-8", "utf-8-sig")


class Decoder:
    """chardet judges each block, until one is more than ASCII and so settles it."""

    def __init__(self, encoding: str | None) -> None:
        self._given = self._name = encoding

    def as_utf8(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """The text in UTF-8, which is what Polars reads."""
        decoder, mark = None, codecs.BOM_UTF8
        try:
            for block in blocks:
                is_open = self._name is None or (self._name == "ascii" and not self._given)
                self._name = codecs.lookup(_detected(block) if is_open else str(self._name)).name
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


def _decoder(name: str) -> codecs.IncrementalDecoder:
    "".encode(name)  # Refuses codecs such as "zip", which do not give text.
    return codecs.getincrementaldecoder(name)()
