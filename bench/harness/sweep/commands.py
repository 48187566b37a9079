"""Every command, and the driver's library calls."""

import json

from harness import cullet
from harness.cullet import DATASET, Store
from harness.sweep.site import EXPORT, HEADER, Site
from harness.system import expect, remove, settle

GROUP_BY = f"SELECT category, avg(value) AS mean FROM {DATASET} GROUP BY category"
SHEET_ROWS = 1_000_000


def bulk_reads(site: Site) -> None:
    settle(site.store.path)
    site.time_bulk(EXPORT, "export NAME")
    site.time_bulk("`verify`", "verify NAME")
    site.time_bulk("`log`", "log NAME")
    site.time_bulk("`diff` with version 1", "diff NAME@1 NAME")
    if site.is_largest and site.commits:
        return
    archive, other = site.path("all.car"), Store(site.store.bench, site.path("restored"))
    site.time_bulk("`export --history`", "export NAME --history -o", archive)
    site.time_bulk("`import --name`", "import --name NAME", archive, store=other)
    expect(other.rows(), site.all_rows, "the number of rows restored")
    remove(other.path)
    if not site.is_largest:
        site.time_bulk("`verify --file` of an archive", "verify --file", archive)
        site.time_bulk("`import`", "import", archive, store=other)
    remove(archive, other.path)
    if not site.commits:
        slow = [] if site.is_largest else ["json", "cbor"] + ["xlsx"] * (site.rows <= SHEET_ROWS)
        for name in ["ndjson", "parquet", *slow]:
            site.time_bulk(f"`export` as {name}", f"export NAME --format {name}")


def queries(site: Site) -> None:
    site.time_bulk("`sql`, the first, which infers types", "sql", f"DESCRIBE {DATASET}")
    site.time_bulk("`sql` group-by", "sql", GROUP_BY)
    for row in site.rounds():
        site.time("`sql` count", "sql", f"SELECT count(*) FROM {DATASET}")
        site.time("`sql` by key", "sql", f"SELECT * FROM {DATASET} WHERE id = {row}")
        site.time("`sql` LIMIT 10", "sql", f"SELECT * FROM {DATASET} LIMIT 10")
    if site.is_largest:
        return
    site.time_bulk("`derive`", "derive means --key category --sql", GROUP_BY)
    site.time("`derive --refresh`, nothing new", "derive means --refresh")
    site.time_bulk("`verify --recursive`", "verify means --recursive")
    site.run("remove means --grace 0s")
    site.time_bulk("`search`, no index", "search NAME --columns note absent")
    kinds = {"sorted": "sensor", "column": "", "text": "note", "view": "id --where=value>990"}
    for kind, columns in kinds.items():
        site.time_bulk(f"`index add` {kind}", f"index add NAME {kind} {columns} --name {kind}")
    for _ in site.rounds():
        site.time("`search`, indexed", "search NAME absent")
        site.time("`index list`", "index list NAME")
    for kind in kinds:
        site.time("`index drop`", f"index drop NAME {kind}")


def small(site: Site) -> None:
    for row in site.rounds():
        _reads(site, row)
        _writes(site, row)
        _management(site)
        _private_data(site)
    site.time("`whoami --rotate`", "whoami --rotate")


def _reads(site: Site, row: int) -> None:
    shown = json.loads(site.time("`show`", "show NAME --json"))
    for line in ["list", "whoami", "token", "completions bash", "pin ls", "writer list NAME"]:
        site.time(f"`{line.removesuffix(' NAME')}`", line)
    site.time("`show` of version 1", "show NAME@1")
    site.time("`show` by time", f"show NAME@{shown['created']}")
    site.time("`show` by CID", f"show {shown['head']}")
    site.time("`log -n 20`", "log NAME -n 20")
    site.time("`log --versions -n 20`", "log NAME --versions -n 20")
    site.time("`get --row`", f"get NAME --row {row}")
    site.time("`get --key`", f"get NAME --key {row}")
    site.time("`get --rows`, 20", f"get NAME --rows {row}..{row + 20}")
    site.time("`get --lineage`", f"get NAME --row {row} --lineage")
    site.time("`prove`", f"prove NAME --key {row} -o", site.path("row.car"))
    site.time("`verify --file` of a proof", "verify --file", site.path("row.car"))


def _writes(site: Site, row: int) -> None:
    before = site.store.report("show", DATASET)["head"]
    new = site.path("new.csv", HEADER + site.row())
    site.time("`append`, one row", "append NAME", new)
    site.time("`redact`, one row", "redact NAME", new)
    site.time("`append --id`", f"append NAME --id {next(site.serial)}", new)
    site.time("`upsert`, one row", "upsert NAME", site.path("edit.csv", HEADER + site.row(row)))
    site.time("`apply`, one record", "apply NAME", site.path("records.ndjson", site.record()))
    site.time("`history`", f"history NAME --key {row}")
    site.time("`diff` of 5 commits", f"diff NAME@{before} NAME")
    site.time("`verify --since`, 5 commits", f"verify NAME --since {before}")
    site.time("`compact`", "compact NAME")
    site.time("`compact --due`, nothing due", "compact --due")
    site.time("`revert`", f"revert NAME@{before}")


def _management(site: Site) -> None:
    other = Store(site.store.bench, site.path(f"other-{next(site.serial)}"))
    did = json.loads(site.time("`init`", "init --json", store=other))["did"]
    site.time("`writer add`", f"writer add NAME {did}")
    site.time("`writer remove`", f"writer remove NAME {did}")
    site.time("`meta --title`", f"meta NAME --title {next(site.serial)}")
    site.time("`tag`", "tag NAME@1 first")
    site.time("`tag --delete`", "tag NAME first --delete")
    site.time("`config`", "config NAME compact-after-age 1h")
    site.time("`rename`", "rename NAME other")
    site.run("rename other NAME")
    site.time("`remove`", "remove NAME")
    site.time("`remove --undo`", "remove NAME --undo")
    cid = site.time("`block put`", "block put", site.path("block", site.row()))
    for line in ["block get", "block stat", "pin add", "pin rm"]:
        site.time(f"`{line}`", line, cid)


def _private_data(site: Site) -> None:
    rows = site.path("private.csv", HEADER + site.row() + site.row())
    data = f"NAME --label l{next(site.serial)}"
    site.time("`private add`, 2 rows", f"private add {data}", rows)
    site.time("`private check`", f"private check {data}", rows)
    site.time("`private list`", "private list NAME")
    site.time("`private export`", f"private export {data}")
    disclosure = site.path(f"{next(site.serial)}.disclosure")
    site.time("`private disclose`", f"private disclose {data} --row 0 -o", disclosure)
    site.time("`private erase`", f"private erase {data} --row 0")
    site.time("`private sweep`", "private sweep")


def remotes(site: Site) -> None:
    remote, reader = site.path("remote"), Store(site.store.bench, site.path("reader"))
    site.time_bulk("`push` to a new folder", "push NAME", remote)
    site.time_bulk("`pull` into a new store", f"pull {remote} NAME", store=reader)
    for row in site.rounds():
        site.run("append NAME", site.path("new.csv", HEADER + site.row()))
        site.time("`push`, one row", "push NAME", remote)
        site.time("`pull`, one row", f"pull {remote} NAME", store=reader)
        site.time("`get --from`", f"get NAME --row {row} --from", remote)
    expect(reader.rows(), site.store.rows(), "the number of rows pulled")
    remove(remote, reader.path)


def library(site: Site) -> None:
    for call, seconds in site.store.bench.driver("calls", site.store.path, DATASET).items():
        site.small[f"Library: {call}"].append(seconds)


def bulk_writes(site: Site) -> None:
    if site.is_largest and site.commits:
        return
    whole = site.path("all.csv")
    site.time_bulk("`export -o`", "export NAME -o", whole)
    with whole.open("a") as file:
        file.write(site.row())
    site.time_bulk("`snapshot`, one row more", "snapshot NAME", whole)
    if not site.is_largest:
        other = cullet.empty(site.store.bench, path=site.path("keyless"))
        site.time_bulk("`create`", "create NAME", whole, store=other)
        site.time_bulk("`append`, every row", "append NAME", whole, store=other)
        site.time_bulk(
            "`private add`, every row", "private add NAME --label all", whole, store=other
        )
        site.time_bulk("`upsert`, every row unchanged", "upsert NAME", whole)
        site.time_bulk("`schema --type`", "schema NAME --type value=number")
        site.time_bulk("`schema --add`", "schema NAME --add source")
        remove(other.path)
    remove(whole)


def upkeep(site: Site) -> None:
    site.time("`schema --rename`", "schema NAME --rename note=remark")
    site.time_bulk("`fsck`", "fsck")
    site.time("`prune`", "prune NAME --keep 1")
    site.time_bulk("`gc` after `prune`", "gc")
