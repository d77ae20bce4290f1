#!/bin/sh
# Usage: create_venv.sh [PYTHON]
# Make sure that .venv exists and has the version of PYTHON, or else that of .python-version.
set -eu
version=$(cat .python-version)
# Outside .venv, which links to it.
prefix=$PWD/.python

has_version() {
  "$1" -c "import ensurepip, sys; sys.exit('%d.%d' % sys.version_info[:2] != '$version')" 2>/dev/null
}

install_with_conda() {
  conda=$(command -v micromamba || command -v mamba || command -v conda) &&
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
      "python=$version" >&2 &&
    echo "$prefix/bin/python"
}

install_with_uv() {
  if ! uv=$(command -v uv); then
    uv=$prefix/uv/bin/uv
    # Outside the project, where pyenv would look for the version that is missing.
    (cd / && python3 -m venv "$prefix/uv" && "$prefix/uv/bin/pip" install --quiet uv) >&2 || return
  fi
  "$uv" python install --no-bin "$version" >&2 && "$uv" python find --managed-python "$version"
}

find_python() {
  for candidate in "python$version" python3 "$prefix/bin/python"; do
    if has_version "$candidate"; then
      echo "$candidate"
      return
    fi
  done
  echo "Python $version is not on PATH; installing it." >&2
  install_with_conda || install_with_uv
}

# `make` puts the environment that is about to be replaced first on PATH.
PATH=${PATH#"$PWD/.venv/bin:"}
if [ $# -gt 0 ]; then
  version=$("$1" -c "import sys; print('%d.%d' % sys.version_info[:2])")
fi
if [ -x .venv/bin/pip ] && has_version .venv/bin/python; then
  exit
fi
if ! python=${1:-$(find_python)}; then
  echo "Error: cannot install Python $version. Install it, and run: make PYTHON=PATH_TO_IT" >&2
  exit 1
fi
"$python" -m venv --clear .venv
