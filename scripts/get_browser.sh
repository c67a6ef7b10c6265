#!/bin/sh
# Makes sure that the tests have a Chromium: the one on PATH, else Debian's, else Playwright's own. And nginx, as a proxy.
set -eu
python=$1

install_from_debian() {
    [ "$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release &&
        apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$@"
}

command -v nginx >/dev/null || [ -x /usr/sbin/nginx ] || install_from_debian nginx openssl || {
    echo "error: the tests need a reverse proxy. Install nginx and openssl." >&2
    exit 1
}

if command -v chromium >/dev/null || command -v chromium-browser >/dev/null; then
    exit 0
fi
# Ubuntu's package of this name is a snap, which does not run in a container.
if install_from_debian chromium; then
    exit 0
fi
"$python" -m playwright install chromium || {
    echo "error: the tests need a browser. Install Chromium, so that 'chromium' is on PATH." >&2
    exit 1
}
