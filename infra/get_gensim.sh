#!/bin/sh
# Compiles gensim into the environment of the Python given. It needs a C and a C++ compiler.
# gensim 4.4 has no wheel after Python 3.13, and the C in its source release no longer compiles, so
# that is generated again. One module has no source to do so from; Word2Vec does not use it.
set -eu
python=$1
"$python" -c 'import gensim.models' 2>/dev/null && exit 0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$python" -m pip --version >/dev/null 2>&1 || "$python" -m ensurepip >/dev/null
pip() { "$python" -m pip --quiet --disable-pip-version-check "$@"; }

echo "Compiling gensim, which takes a minute or two." >&2
constraints=$(dirname "$0")/../constraints.txt
pip download --constraint "$constraints" --no-deps --no-binary gensim --dest "$work" gensim
tar -xzf "$work"/gensim-*.tar.gz -C "$work" --strip-components=1
find "$work/gensim" \( -name '*.c' -o -name '*.cpp' \) -delete
sed -i '/fastss/d' "$work/setup.py"
sed -i '/levenshtein/d' "$work/gensim/similarities/__init__.py"
CFLAGS="-O2 -g0 -fno-strict-overflow" CXXFLAGS="-O2 -g0 -fno-strict-overflow" \
    pip install --constraint "$constraints" "$work"
