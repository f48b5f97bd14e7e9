#!/usr/bin/env bash
# Writes constraints.txt anew, with the newest versions that pyproject.toml allows on each supported Python.
set -euo pipefail

cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"${PYTHON:-python3}" -Im venv "$work"
"$work/bin/python" -Im pip install --quiet uv
"$work/bin/uv" pip compile pyproject.toml --all-extras --universal --python-version 3.11 --python "$work/bin/python" \
  --upgrade --no-annotate --custom-compile-command tools/renew_versions.sh --output-file constraints.txt --quiet
