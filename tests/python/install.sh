#!/bin/sh
# Installs the pinned Python packages into the virtual environment $1, unless it has them.

set -eu
pins="$(dirname "$0")/requirements.txt"
cmp -s "$pins" "$1/requirements.txt" && exit
python3 -m venv --clear "$1"
"$1/bin/pip" install --quiet --disable-pip-version-check --requirement "$pins"
cp "$pins" "$1"
