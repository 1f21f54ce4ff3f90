#!/bin/sh
# Packs the chart in $1 as Helm does, with $VALUES as its defaults.
set -eu

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R "$1" "$work/greeter"
printf '%s' "$VALUES" | tee "$work/greeter/values.yaml"
tar -C "$work" -czvf greeter.tgz greeter
