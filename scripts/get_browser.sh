#!/bin/sh
# Makes sure that the tests have a Chromium: the one on PATH, else Debian's, else Playwright's own.
set -eu
python=$1

if command -v chromium >/dev/null || command -v chromium-browser >/dev/null; then
    exit 0
fi
# Ubuntu's package of this name is a snap, which does not run in a container.
if [ "$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release; then
    if apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y chromium; then
        exit 0
    fi
fi
"$python" -m playwright install chromium || {
    echo "error: the tests need a browser. Install Chromium, so that 'chromium' is on PATH." >&2
    exit 1
}
