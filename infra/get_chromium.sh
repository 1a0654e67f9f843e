#!/bin/sh
# Gets a Chromium for the console's tests, unless one is on the PATH: root installs Debian's
# package, and anyone else gets Playwright's build in their cache. The folder given holds `playwright`.
set -u
command -v chromium >/dev/null && exit 0

from_debian() {
    [ "$(id -u)" = 0 ] && grep -qx ID=debian /etc/os-release || return  # Ubuntu's is a snap
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends chromium
}

said=$({ from_debian || timeout 300 "$1/playwright" install --only-shell chromium; } 2>&1) && exit 0
echo "$said" | tail -n 3 >&2
echo "Chromium could not be fetched, so the console's tests will be skipped: put it on the PATH." >&2
