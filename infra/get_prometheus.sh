#!/bin/sh
# Puts prometheus and promtool into the folder given, for the tests: from the PATH, else from the
# system's Debian or Ubuntu archive. It needs no root, and installs no service.
set -u
bin=$(cd "$1" && pwd) || exit 1
[ -x "$bin/prometheus" ] && [ -x "$bin/promtool" ] && exit 0
work=$(mktemp -d) || exit 1
trap 'rm -rf "$work"' EXIT
cd "$work" || exit 1

from_path() {
    server=$(command -v prometheus) && tool=$(command -v promtool) && ln -sf "$server" "$tool" "$bin"
}

from_debian() {
    set -- -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o Acquire::Retries=1
    mkdir -p lists/partial cache && chmod 755 . || return
    apt-get "$@" update
    apt-get "$@" download prometheus || return
    apt-get "$@" download promtool  # a package of its own in newer releases
    for package in *.deb; do dpkg-deb -x "$package" debian || return; done
    cp debian/usr/bin/prometheus debian/usr/bin/promtool "$bin"
}

{ from_path || from_debian; } >log 2>&1 && exit 0
tail -n 3 log >&2
echo "Prometheus could not be fetched, so its tests will be skipped: put it and promtool on the PATH." >&2
