# shellcheck shell=bash

# environment CHECKOUT [EXTRA]: creates and fills CHECKOUT/.venv unless it is up to date, and prints its bin folder.
# The libraries get the exact versions in constraints.txt.
# SPEAKERLIB_VENV names an environment of your own, which is used as it is. PYTHON names the interpreter.
environment() {
  local checkout=$1 extra=${2:-} venv=$1/.venv python state
  if [[ ${SPEAKERLIB_VENV:-} ]]; then
    echo "$SPEAKERLIB_VENV/bin"
    return
  fi
  state="$checkout $(cat "$checkout/pyproject.toml" "$checkout/constraints.txt" | cksum)"
  if [[ $(cat "$venv/.installed-$extra" 2>/dev/null) != "$state" ]]; then
    for python in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11} ''; do
      [[ $python ]] || { echo "error: speakerlib needs Python 3.11 or newer; name one with PYTHON=" >&2 && return 1; }
      "$python" -Ic 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
    done
    echo "Installing speakerlib into $venv" >&2
    [[ -x $venv/bin/pip && $(cat "$venv/.home" 2>/dev/null) == "$checkout" ]] || "$python" -Im venv --clear "$venv" >&2 || return
    echo "$checkout" >"$venv/.home"
    "$venv/bin/python" -Im pip install --quiet --constraint "$checkout/constraints.txt" \
      --editable "$checkout${extra:+[$extra]}" >&2 || return
    echo "$state" | tee "$venv/.installed-" >"$venv/.installed-$extra"
  fi
  echo "$venv/bin"
}
