"""Detecting a text file's encoding, and transcoding it to UTF-8, which is what Polars reads."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass

import chardet

from foldwise.data.formats.options import name_read_option
from foldwise.errors import InputError
from foldwise.notes import Interface, Note

# The encodings that spreadsheets save. Given every encoding to choose from, chardet misreads many short tables.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp874", "cp949")
_UTF8_COMPATIBLE = ("ascii", "utf-8", "utf-8-sig")


@dataclass(frozen=True)
class EncodingDetected(Note):
    encoding: str

    def text(self, interface: Interface) -> str:
        option = name_read_option(interface, python="encoding=…", cli="--encoding")
        return f"The text was read as {self.encoding}. If letters look wrong, name its encoding with {option}."


class Utf8Transcoder:
    """Unless an encoding is given, chardet examines each block until it finds one that is not pure ASCII."""

    def __init__(self, encoding: str | None) -> None:
        self._requested = encoding
        self._encoding = encoding

    def transcode(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """The blocks in UTF-8, without a byte order mark. A block may end in the middle of a character."""
        decoder = None
        byte_order_mark = codecs.BOM_UTF8
        try:
            for block in blocks:
                is_undecided = self._encoding is None or (self._encoding == "ascii" and not self._requested)
                self._encoding = codecs.lookup(_detect_encoding(block) if is_undecided else str(self._encoding)).name
                if self._encoding not in _UTF8_COMPATIBLE:
                    decoder = decoder or _incremental_decoder(self._encoding)
                    block = decoder.decode(block).encode()
                yield block.removeprefix(byte_order_mark)
                byte_order_mark = b""
            if decoder and (rest := decoder.decode(b"", final=True)):
                yield rest.encode()
        except LookupError:
            raise InputError(f'No encoding "{self._encoding}". Try one such as utf-8, cp1252 or shift_jis.') from None
        except UnicodeError as error:
            raise InputError(f"It is not {self._encoding} text ({error}). Name its encoding with --encoding.") from None

    @property
    def notes(self) -> tuple[Note, ...]:
        if self._requested or self._encoding is None or self._encoding in _UTF8_COMPATIBLE:
            return ()
        return (EncodingDetected(self._encoding),)


def _detect_encoding(block: bytes) -> str:
    encoding = chardet.detect(block, max_bytes=len(block) + 1, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError("It is not text, a workbook or Parquet. If it is text, name its encoding with --encoding.")
    return encoding


def _incremental_decoder(encoding: str) -> codecs.IncrementalDecoder:
    "".encode(encoding)  # Raises LookupError for codecs such as "zip", which are not text encodings.
    return codecs.getincrementaldecoder(encoding)()
