"""HTTP/1.1 framing, for both the clients and the origin."""

from collections.abc import Iterable, Iterator, Mapping
from typing import IO

Fields = Mapping[str, object] | Iterable[tuple[str, object]]

_PIECE = 1 << 20


class Headers(Mapping[str, str]):
    """Names match in any letter case, and a repeated name reads as one list. `pairs` is as on the wire."""

    def __init__(self, fields: Fields = ()) -> None:
        items = fields.items() if isinstance(fields, Mapping) else fields
        self.pairs = [(name, str(value)) for name, value in items]

    def get_all(self, name: str) -> list[str]:
        return [value for key, value in self.pairs if key.lower() == name.lower()]

    def add_default(self, name: str, value: object) -> None:
        if name not in self:
            self.pairs.append((name, str(value)))

    def encode(self, first_line: str) -> bytes:
        lines = [first_line, *(f"{name}: {value}" for name, value in self.pairs), "", ""]
        return "\r\n".join(lines).encode("latin-1")

    def __getitem__(self, name: str) -> str:
        if values := self.get_all(name):
            return ", ".join(values)
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter({name.lower(): None for name, _ in self.pairs})

    def __len__(self) -> int:
        return len({name.lower() for name, _ in self.pairs})

    def __repr__(self) -> str:
        return repr(self.pairs)


def to_bytes(content: bytes | str) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _read_line(stream: IO[bytes]) -> str:
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise ConnectionError(f"the peer closed the connection, after {line!r}")
    return line.decode("latin-1").rstrip("\r\n")


def _read_pieces(stream: IO[bytes], count: int) -> Iterator[bytes]:
    while count:
        if not (piece := stream.read(min(count, _PIECE))):
            raise ConnectionError(f"the peer closed the connection with {count} bytes to go")
        count -= len(piece)
        yield piece


def read_head(stream: IO[bytes]) -> tuple[str, Headers]:
    first_line = _read_line(stream)
    fields = (line.partition(":") for line in iter(lambda: _read_line(stream), ""))
    return first_line, Headers((name, value.strip()) for name, _, value in fields)


def read_body(stream: IO[bytes], headers: Headers, until_close: bool) -> Iterator[bytes]:
    """The body in pieces. One that is cut short raises ConnectionError."""
    if "chunked" in headers.get("Transfer-Encoding", "").lower():
        while size := int(_read_line(stream).partition(";")[0], 16):
            yield from _read_pieces(stream, size)
            _read_line(stream)
        while _read_line(stream):
            pass
    elif "Content-Length" in headers:
        yield from _read_pieces(stream, int(headers["Content-Length"]))
    elif until_close:
        yield from iter(lambda: stream.read(_PIECE), b"")
