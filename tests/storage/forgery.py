"""Editing a model file and recomputing its checksum, from the documented format alone."""

import hashlib
import json

import safetensors.numpy


def unpack(content):
    size = int.from_bytes(content[:8], "little")
    header = json.loads(json.loads(content[8 : 8 + size])["__metadata__"]["foldwise"])
    return header, safetensors.numpy.load(content)


def repack(header, arrays):
    digest = hashlib.sha256(json.dumps(header["contents"]).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode() + array.tobytes())
    contiguous = {name: array.copy() for name, array in arrays.items()}
    return safetensors.numpy.save(contiguous, {"foldwise": json.dumps(header | {"sha256": digest.hexdigest()})})
