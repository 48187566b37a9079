"""A second checker of Cullet's proofs, for CSV and JSON Lines, that follows docs/format.md.

Usage: check.py PROOF [TRUSTED_DID]. Prints the answer as JSON, or exits with status 3.
"""

import csv
import hashlib
import json
import re
import sys
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import dag_cbor
from blake3 import blake3
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

Node = dict[str, Any]
BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
CID_BYTES = 36
RECORD = {"csv": rb'(?:[^"\n]|"[^"]*")*\n', "ndjson": rb"[^\n]*\n"}
NUMBER, ROWS, IDS, EDITS = range(4)


def require(holds: object, reason: str) -> None:
    if not holds:
        raise ValueError(reason)


def sections(data: bytes, tagged: bool = False) -> Iterator[bytes]:
    """Parts with a varint length before them, and in protobuf a tag before that."""
    at = 0
    while at < len(data):
        at, length, shift = at + tagged, 0, 0
        while shift == 0 or data[at - 1] & 0x80:
            at, length, shift = at + 1, length | (data[at] & 0x7F) << shift, shift + 7
        require(at + length <= len(data), "the file is cut short")
        yield data[at : at + length]
        at += length


def leb128(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + leb128(number >> 7)


def key_hash(parts: list[str]) -> int:
    """The top 48 bits of SipHash-2-4, under the zero key, of the key tuple."""
    data = b"".join(leb128(len(part.encode())) + part.encode() for part in parts)
    data += bytes(7 - len(data) % 8) + bytes([len(data) % 256])
    v = [int.from_bytes(word) for word in (b"somepseu", b"dorandom", b"lygenera", b"tedbytes")]

    def rounds(count: int) -> None:
        steps = [(0, 1, 13, 32), (2, 3, 16, 0), (0, 3, 21, 0), (2, 1, 17, 32)]
        for a, b, turn_b, turn_a in steps * count:
            v[a] = (v[a] + v[b]) % 2**64
            v[b] = (v[b] << turn_b | v[b] >> 64 - turn_b) % 2**64 ^ v[a]
            v[a] = (v[a] << turn_a | v[a] >> 64 - turn_a) % 2**64

    for at in range(0, len(data), 8):
        word = int.from_bytes(data[at : at + 8], "little")
        v[3] ^= word
        rounds(2)
        v[0] ^= word
    v[2] ^= 0xFF
    rounds(4)
    return (v[0] ^ v[1] ^ v[2] ^ v[3]) >> 16


class Blocks:
    def __init__(self, car: bytes) -> None:
        header, *rest = sections(car)
        decoded: Any = dag_cbor.decode(header)
        (self.root,) = decoded["roots"]
        self.held = {section[:CID_BYTES]: section[CID_BYTES:] for section in rest}
        for cid, block in self.held.items():
            hashes = {0x1E: blake3(block).digest(), 0x12: hashlib.sha256(block).digest()}
            require(cid[4:] == hashes[cid[2]], "a block does not match its CID")

    def load(self, cid: bytes, kind: str) -> Node:
        """`bytes` turns a link into the same form as a mention."""
        node: Any = dag_cbor.decode(self.held[bytes(cid)])
        require(node["type"] == f"cullet/{kind}/1", f"a block is no {kind}")
        return dict(node)

    def signed(self, cid: bytes, kind: str) -> Node:
        node = self.load(cid, kind)
        digits = node["author"].removeprefix("did:key:z")
        key = reduce(lambda value, digit: value * 58 + BASE58.index(digit), digits, 0).to_bytes(34)
        require(key[:2] == b"\xed\x01", "the author is no Ed25519 key")
        signature = node.pop("signature")
        Ed25519PublicKey.from_public_bytes(key[2:]).verify(signature, dag_cbor.encode(node))
        return node

    def record(self, offsets: bytes, body: bytes, number: int, pattern: bytes) -> bytes:
        """The part of record `number` that lies beneath one node of a body."""
        node, found = self.load(offsets, "offsets"), b""
        require(node["body"] == bytes(body), "the offset index belongs to another body")
        *links, _data = sections(self.held[bytes(body)], tagged=True)
        for at, (link, count) in enumerate(zip(links, node["records"], strict=True)):
            child = next(sections(link, tagged=True))
            if node["level"] > 1 and 0 <= number <= count:
                found += self.record(node["children"][at], child, number, pattern)
            elif number == 0 and count <= 1:
                found += self.held[child]
            elif 0 <= number < count:
                found += re.findall(pattern, self.held[child])[number]
            number -= count
        return found

    def whole(self, cid: bytes) -> bytes:
        if bytes(cid)[1] == 0x55:
            return self.held[bytes(cid)]
        *links, _data = sections(self.held[bytes(cid)], tagged=True)
        return b"".join(self.whole(next(sections(link, tagged=True))) for link in links)

    def scan(self, root: bytes, width: int, lead: int) -> Iterator[list[int]]:
        """The records of one run from `lead` on, as numbers."""
        node = self.load(root, "node")
        for child in (child for child, (_, last) in node["children"] if last >= lead):
            if node["level"] > 1:
                yield from self.scan(child, width, lead)
                continue
            leaf = self.held[bytes(child)]
            numbers = [int.from_bytes(leaf[at : at + 6]) for at in range(0, len(leaf), 6)]
            records = (numbers[at : at + width] for at in range(0, len(numbers), width))
            yield from (record for record in records if record[0] >= lead)

    def candidates(self, index: bytes, wanted: int) -> Iterator[int]:
        for run in self.load(index, "keys")["runs"]:
            for found, row_id in self.scan(run, 2, wanted):
                if found != wanted:
                    break
                yield row_id

    def place(self, lineage: Node, row_id: int) -> int | None:
        """The position that a row has in its version, if it is there."""
        slot = row_id
        for run in lineage["moved"]:
            _, first, first_slot = next(self.scan(run, 3, row_id), [0, row_id + 1, 0])
            slot = first_slot + row_id - first if first <= row_id else slot
        return self.position(lineage["order"], slot, row_id)

    def position(self, cid: bytes, slot: int, row_id: int, is_leaf: bool = False) -> int | None:
        """How many rows precede `slot` beneath a block of `order`, if that slot holds `row_id`."""
        node, passed = self.load(cid, "order" if is_leaf else "node"), 0
        for child, size in node["spans" if is_leaf else "children"]:
            slots, rows = (size, 0 if child is None else size) if is_leaf else size
            if slot < slots and is_leaf:
                return passed + slot if child == row_id - slot else None
            if slot < slots:
                within = self.position(child, slot, row_id, node["level"] == 1)
                return None if within is None else passed + within
            slot, passed = slot - slots, passed + rows
        return None


class Chain:
    def __init__(self, blocks: Blocks, last: bytes) -> None:
        self.cids, self.entries = [last], [blocks.signed(last, "authority")]
        while "prev" in self.entries[0]:
            self.cids.insert(0, bytes(self.entries[0]["prev"]))
            self.entries.insert(0, blocks.signed(self.cids[0], "authority"))
        for before, entry in zip([self.entries[0], *self.entries], self.entries, strict=False):
            require(entry["author"] in before["owners"], "an entry is not by an owner")
            require(entry.get("first") == (None if entry is before else self.cids[0]), "no chain")
            grows = all(entry["after"][by] >= before["after"][by] for by in ("height", "number"))
            require(grows, "an entry goes back in history")

    def admit(self, cid: bytes, node: Node, by: str, at: int) -> None:
        place = self.cids.index(bytes(node["authority"]))
        entry, *later = self.entries[place:]
        require(node["author"] in entry["owners"] + entry["writers"], "the author may not write")
        in_force = entry["after"][by] < at and all(at <= e["after"][by] for e in later)
        require(in_force, "the entry was not in force")
        self.require_named(cid, by, at)

    def require_named(self, cid: bytes | None, by: str, at: int) -> None:
        points = (entry["after"] for entry in self.entries if entry["after"][by] == at)
        field = "version" if by == "height" else "tip"
        require(all(point.get(field) == cid for point in points), "an owner names another block")


class State:
    """A version with its pending fragments, oldest first, laid over it."""

    def __init__(self, blocks: Blocks, version: Node, fragments: list[Node]) -> None:
        self.blocks, self.version, self.tally = blocks, version, version["tally"]
        self.structure = blocks.load(version["structure"], "structure")
        self.pattern = RECORD[self.structure["format"]]
        self.loose: dict[int, bytes | None] = {}
        self.batches: list[tuple[int, Node]] = []
        ids = self.tally[IDS]
        for fragment in fragments:
            if fragment["kind"] == "change":
                edits: Any = dag_cbor.decode(fragment.get("data") or blocks.whole(fragment["body"]))
                for edit in (body for tagged in edits for body in tagged.values()):
                    self.loose[edit.get("id", ids)] = edit.get("row")
                    ids += "id" not in edit
            elif "data" in fragment:
                for row in re.findall(self.pattern, fragment["data"]):
                    self.loose[ids], ids = row, ids + 1
            else:
                self.batches.append((ids, fragment))
                ids += sum(blocks.load(fragment["offsets"], "offsets")["records"])
            require(ids == fragment["tally"][IDS], "a fragment miscounts its rows")
        self.ids = ids
        self.edited = {self.place(row_id): row for row_id, row in self.loose.items()}
        require(None not in self.edited, "a fragment edits a row that is not there")
        self.removed = sorted(at for at, row in self.edited.items() if at is not None and not row)

    def place(self, row_id: int) -> int | None:
        if row_id < self.tally[IDS]:
            return self.blocks.place(self.blocks.load(self.version["lineage"], "lineage"), row_id)
        return row_id - self.tally[IDS] + self.tally[ROWS] if row_id < self.ids else None

    def at_place(self, place: int) -> bytes | None:
        if place in self.edited:
            return self.edited[place]
        source, number = self.version, place + (self.structure["format"] == "csv")
        if place >= self.tally[ROWS]:
            row_id = place - self.tally[ROWS] + self.tally[IDS]
            first, source = [batch for batch in self.batches if batch[0] <= row_id][-1]
            number = row_id - first
        return self.blocks.record(source["offsets"], source["body"], number, self.pattern)

    def by_position(self, position: int) -> bytes | None:
        return self.at_place(reduce(lambda at, gone: at + (gone <= at), self.removed, position))

    def key_of(self, row: bytes) -> list[str]:
        if self.structure["format"] == "csv":
            cells = dict(zip(self.structure["columns"], *csv.reader([row.decode()]), strict=True))
        else:
            cells = json.loads(row, parse_int=str, parse_float=str)
        parts = (cells[name] for name in self.structure["key"])
        return [part if isinstance(part, str) else json.dumps(part) for part in parts]

    def by_key(self, key: list[str]) -> tuple[int | None, bytes | None]:
        require(len(key) == len(self.structure["key"]) > 0, "the dataset has no such key")
        ids = {row_id for row_id, row in self.loose.items() if row and self.key_of(row) == key}
        for first, source in [(0, self.version), *self.batches]:
            ids |= {first + at for at in self.blocks.candidates(source["keys"], key_hash(key))}
        for place in map(self.place, sorted(ids, reverse=True)):
            if place is not None and (row := self.at_place(place)) and self.key_of(row) == key:
                return place - sum(gone < place for gone in self.removed), row
        return None, None


def check(car: bytes, trust: str | None) -> Node:
    blocks = Blocks(car)
    claim = blocks.load(blocks.root, "proof")
    chain, version = Chain(blocks, claim["authority"]), blocks.signed(claim["version"], "version")
    chain.admit(claim["version"], version, "height", version["height"])
    chain.require_named(version.get("compacts"), "number", version["tally"][NUMBER])

    fragments: list[Node] = []
    link: Any = claim.get("tip", version.get("compacts"))
    signers = {version["author"]}
    tally = blocks.load(link, "fragment")["tally"] if "tip" in claim else version["tally"]
    for number in range(tally[NUMBER], version["tally"][NUMBER], -1):
        fragment = blocks.signed(link, "fragment")
        require(fragment["tally"][NUMBER] == number, "a fragment is out of place")
        chain.admit(link, fragment, "number", number)
        is_direct = fragment["dataset"] == claim["version"]
        require(is_direct or version["kind"] == "compaction", "a fragment is of another state")
        signers.add(fragment["author"])
        is_stored = "key" not in claim and claim["position"] < version["tally"][ROWS]
        if not fragments and is_direct and is_stored and tally[EDITS] == version["tally"][EDITS]:
            break
        fragments.insert(0, fragment)
        link = fragment.get("prev")
    else:
        require(link == version.get("compacts"), "the fragments do not follow the version")

    for at in (entry["after"] for entry in chain.entries):
        require(version["height"] >= at["height"] or tally[NUMBER] <= at["number"], "spliced")
    if trust:
        require(any(entry["author"] == trust for entry in chain.entries), "nothing by that key")
        at = chain.entries[-1]["after"]
        is_after = version["height"] >= at["height"] and tally[NUMBER] >= at["number"]
        require(is_after, "this checker does not tie an earlier state to the chain")

    state = State(blocks, version, fragments)
    if "key" in claim:
        position, row = state.by_key(claim["key"])
    else:
        require(0 <= claim["position"] < tally[ROWS], "the state has no such row")
        position, row = claim["position"], state.by_position(claim["position"])
    answer = (position, blake3(row).digest() if row else None)
    require(answer == (claim.get("position"), claim.get("row")), "the state says otherwise")
    return {"position": position, "row": row.decode() if row else None, "signers": sorted(signers)}


if __name__ == "__main__":
    csv.field_size_limit(64 << 20)
    proof = Path(sys.argv[1]).read_bytes()
    try:
        print(json.dumps(check(proof, next(iter(sys.argv[2:]), None))))
    except Exception as fault:  # Whatever stops the read, nothing has been proved.
        print(f"refused: {fault!r}", file=sys.stderr)
        sys.exit(3)
