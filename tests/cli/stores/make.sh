#!/usr/bin/env bash
# Makes a small store with every feature of the format, and records what it holds.
# Usage: make.sh CULLET NEW-FOLDER
set -euo pipefail
binary=$1 folder=$2
mkdir "$folder" "$folder/recorded"
export CULLET_STORE=$folder/store

cullet() { "$binary" "$@"; }
write() { cullet "$@" >/dev/null; }
# Gives a command the rows that its first argument spells for printf.
feed() { printf '%b' "$1" | write "${@:2}"; }

write init

feed 'name,km\nNile,6650\nRhine,1233\nPo,652\nOder,\n' \
    create rivers - --format csv --key name --type km=integer -m 'first survey'
feed 'name,km\nElbe,1094\n' append rivers - --id elbe
feed 'name,km\nNile,6853\n' upsert rivers -
write tag rivers paper
feed 'name,km\nPo,652\n' redact rivers -
write compact rivers
feed 'name,km\nElbe,1094\nNile,6853\nOder,840\nRhine,1233\n"Main, upper",527\n' snapshot rivers -
write meta rivers --title Rivers --keywords water,length
write schema rivers --add sea
write schema rivers --drop sea
write revert rivers@3
write index add rivers sorted km
write index add rivers column
write index add rivers text name
write index add rivers view name --name long --where 'km > 1000'
feed 'gauge,keeper\nA1,first\nB2,second\n' private add rivers - --format csv --label keepers
write private erase rivers --label keepers --row 0

feed '{"n":1.10,"tags":["a",null]}\n{"n":18446744073709551617}\n' create events - --format ndjson
feed '{"row":{"n":3},"bloklinx":{"op":"Assert","sid":"01"}}\n' apply events -
feed '{"n":18446744073709551617}\n' redact events -
write compact events

feed '\xa2\x61n\x01\x61b\x42\x00\xff' create items - --format cbor
feed '\x00\x01opaque\r\n' create blob - --format bytes

# Several leaves under a node.
(echo n,text && seq -f '%g,the same words to fill a few leaves' 1000) | write create long - --format csv

feed 'n\n1\n' create pruned - --format csv
for n in 2 3 4; do
    feed "n\n$n\n" append pruned -
    write compact pruned
done
write tag pruned@1 first
write prune pruned --keep 2

feed 'n\n1\n' create removed - --format csv
write whoami --rotate 2>/dev/null
write remove removed --grace 200years
feed 'n\n0\n' create collected - --format csv
write remove collected --grace 0s
feed 'a pinned block' block put --hash sha2-256
write export rivers --format car 2>/dev/null

# Collection moves all of the above into a pack. What follows stays in the log, as pending fragments.
write gc
feed 'name,km\nSeine,777\n' append rivers - --id seine
feed 'name,km\nOder,854\n' upsert rivers -
feed '{"n":4}\n' append events -
feed '\xa1\x61n\x02' append items -
feed '\xff' append blob -

write derive lengths --sql 'SELECT name, km FROM rivers ORDER BY km DESC LIMIT 2'
write derive lengths --replace --key far --sql \
    'SELECT km > 1000 AS far, avg(km / 7.0) AS mean, count(*) AS n FROM rivers, long GROUP BY 1'

for name in $(cullet list | cut -d' ' -f1); do
    for cid in $(cullet log "$name" | grep -o '^baf[a-z2-7]*'); do
        echo "$cid"
        cullet export "$name@$cid"
    done >"$folder/recorded/$name.states"
done
for name in rivers events items long; do
    cullet get "$name" --rows ..10 --lineage >"$folder/recorded/$name.lineage"
done
