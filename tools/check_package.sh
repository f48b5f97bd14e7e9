#!/usr/bin/env bash
# check_package.sh PYTHON [wheel|git]: installs speakerlib into a new environment and runs the demo in an empty folder.
# The wheel is built from the sdist, and git installs the last commit. As for a user, the libraries get the newest versions
# that pyproject.toml allows, so this notices a release that breaks us.
set -euo pipefail

python=$1 checkout=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/..
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$python" -Im venv "$work/venv"
pip=("$work/venv/bin/python" -Im pip install --quiet)

if [[ ${2:-wheel} == git ]]; then
  "${pip[@]}" "git+file://$(cd "$checkout" && pwd)"
else
  "${pip[@]}" build
  "$work/venv/bin/python" -Im build --outdir "$work/dist" "$checkout" >"$work/build.log" 2>&1 || { cat "$work/build.log" && exit 1; }
  "${pip[@]}" "$work"/dist/*.whl
fi

if grep -vE '^(speakerlib[/-]|\.\./)' "$work"/venv/lib/*/site-packages/speakerlib-*.dist-info/RECORD; then
  echo "error: the package installs these outside speakerlib/" >&2 && exit 1
fi
# The checkout's compiled kernels save half a minute. Their names hold a digest of their sources, so none can be stale.
kernels=("$work"/venv/lib/*/site-packages/speakerlib/kernels)
mkdir -p "${kernels[0]}/__pycache__"
cp "$checkout"/speakerlib/kernels/__pycache__/*.nb[ci] "${kernels[0]}/__pycache__" 2>/dev/null || true

mkdir "$work/empty"
cd "$work/empty"
"$work/venv/bin/speakerlib" run recipe=demo exp=exp scorer=gmm
[[ $(ls -A) == exp && -s exp/results/gmm/metrics.json ]]
recordings=(exp/data/audio/*.wav)
"$work/venv/bin/speakerlib" compare "${recordings[@]:0:2}"
"$work/venv/bin/python" -I "$checkout/tools/check_formats.py" exp
echo "The installed package runs the demo, has its built-in background, and reads FLAC, MP3 and M4A."
