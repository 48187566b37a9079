#!/usr/bin/env bash
# Runs Cullet's main job on a synthetic sample, in a temporary store that it removes again.
# Needs curl. Set CULLET to a binary to skip the build.
set -euo pipefail

examples=$(cd "$(dirname "$0")" && pwd)
if [ -z "${CULLET-}" ]; then
    cd "$examples/.."
    cargo build
    CULLET=${CARGO_TARGET_DIR:-target}/debug/cullet
fi
binary=$(command -v "$CULLET") || {
    echo "$CULLET is not a program; set CULLET to a cullet binary, or unset it to build one" >&2
    exit 1
}
[[ $binary = /* ]] || binary=$PWD/$binary

work=$(mktemp -d)
server=
finish() {
    if [ -n "$server" ]; then
        kill "$server" 2>/dev/null && wait "$server" || true
    fi
    rm -rf "$work"
}
trap finish EXIT
cp "$examples"/air.csv "$examples"/air-new.csv "$work"
cd "$work"
export CULLET_STORE=$work/.cullet no_proxy=127.0.0.1
unset CULLET_TOKEN

cullet() { "$binary" "$@"; }

# Prints a command line as it would be typed, and runs it.
run() {
    printf '\n$ %s\n' "$1"
    eval "$1"
}

run 'cullet create air air.csv --key date,station --type pm25=number'
run 'cullet append air air-new.csv'
run 'cullet get air --row 370'
run 'cullet get air --key 2026-02-14 007 --format ndjson'
run 'cullet sql "SELECT station, max(pm25) FROM air GROUP BY station ORDER BY station"'
run 'cullet compact air'
run 'cullet verify air'
run 'cullet export air -o all.csv'
run 'tail -n +2 air-new.csv | cat air.csv - | cmp - all.csv && echo "the same bytes"'

printf '\n$ cullet serve --listen 127.0.0.1:0 &\n'
: >serve.log
"$binary" serve --listen 127.0.0.1:0 >>serve.log 2>&1 &
server=$!
for _ in $(seq 600); do
    url=$(sed -n 's/^listening on //p' serve.log)
    if [ -n "$url" ] || ! kill -0 "$server" 2>/dev/null; then break; fi
    sleep 0.05
done
cat serve.log
[ -n "$url" ]

run "curl -fsS $url/v1/blocks -H \"Authorization: Bearer \$(cullet token)\" -d 'hello, cullet' | tee put.json"
echo
run "curl -fsS $url/v1/blocks/$(sed 's/.*"cid": *"\([^"]*\)".*/\1/' put.json)"
echo
