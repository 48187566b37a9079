"""Forges proofs out of true ones, for both checkers to refuse.

Usage: forge.py ROW ABSENT ADDED WRITER_KEY_FILE FOLDER. ROW proves a row by number, ABSENT that a
key is absent, and ADDED the same key once a fragment has added it. The key is a removed writer's.
"""

import sys
from pathlib import Path
from typing import Any

import dag_cbor
from blake3 import blake3
from check import BASE58, Blocks, leb128
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from multiformats import CID


def did(key: Ed25519PrivateKey) -> str:
    number = int.from_bytes(b"\xed\x01" + key.public_key().public_bytes_raw())
    return "did:key:z" + "".join(BASE58[number // 58**at % 58] for at in reversed(range(47)))


def main() -> None:
    proofs = [Blocks(Path(name).read_bytes()) for name in sys.argv[1:4]]
    row, absent, added = (proof.load(proof.root, "proof") for proof in proofs)
    removed = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(Path(sys.argv[4]).read_text()))
    stranger = Ed25519PrivateKey.from_private_bytes(bytes(32))
    blocks = proofs[0]
    blocks.held |= proofs[1].held | proofs[2].held

    def put(node: dict[str, Any]) -> bytes:
        block = dag_cbor.encode(node)
        cid = b"\x01\x71\x1e\x20" + blake3(block).digest()
        blocks.held[cid] = block
        return cid

    def signed(node: dict[str, Any], key: Ed25519PrivateKey) -> bytes:
        node = {name: node[name] for name in node if name != "signature"} | {"author": did(key)}
        return put(node | {"signature": key.sign(dag_cbor.encode(node))})

    tip, version = blocks.load(added["tip"], "fragment"), blocks.load(row["version"], "version")
    removal = blocks.load(added["authority"], "authority")
    promotion = signed(removal | {"owners": [did(removed)]}, removed)
    claims = {
        "true": added,
        "another-number": row | {"position": row["position"] + 1},
        "another-row": row | {"row": added["row"]},
        "absent-but-pending": absent | {"tip": added["tip"]},
        "present-too-early": absent | {"position": added["position"], "row": added["row"]},
        "changed-version": row | {"version": put(version | {"message": "changed"})},
        "changed-fragment": added | {"tip": put(tip | {"message": "changed"})},
        "strangers-version": row | {"version": signed(version, stranger)},
        "strangers-fragment": added | {"tip": signed(tip, stranger)},
        "removed-writer": added | {"tip": signed(tip | {"authority": removal["prev"]}, removed)},
        "self-promotion": added
        | {
            "authority": promotion,
            "tip": signed(tip | {"authority": CID.decode(promotion)}, removed),
        },
    }
    for name, claim in claims.items():
        header = dag_cbor.encode({"roots": [CID.decode(put(claim))], "version": 1})
        parts = [header, *(cid + block for cid, block in blocks.held.items())]
        Path(sys.argv[5], name).write_bytes(b"".join(leb128(len(part)) + part for part in parts))


if __name__ == "__main__":
    main()
