#!/bin/sh
# Makes the README's pictures from `loopdeck demo`. Needs tmux and what capture_to_png.py needs.
#
#     scripts/screenshots.sh [LOOPDECK]      default: builds the release binary
set -eu
cd "$(dirname "$0")/.."

if [ $# -eq 0 ]; then
    cargo build --release
    set -- target/release/loopdeck
fi

terminal() {
    tmux -u -L "loopdeck-screenshots-$$" -f /dev/null "$@"
}

# Waits until the screen matches an extended regular expression.
await() {
    tries=0
    until terminal capture-pane -p | grep -Eq "$1"; do
        tries=$((tries + 1))
        [ "$tries" -lt 1200 ] || { echo "the demo never showed: $1" >&2; exit 1; }
        sleep 0.1
    done
}

picture() {
    terminal capture-pane -e -N -p | scripts/capture_to_png.py "assets/screenshots/$1.png" --size 20
}

mkdir -p assets/screenshots
trap 'terminal kill-server' EXIT
terminal new-session -d -x 132 -y 34 env -u NO_COLOR COLORTERM=truecolor "$1" demo

await 'csv-export.*2 3 3 4'
picture dashboard

await '3 ready'
terminal send-keys T
await 'theme = "dark"'
terminal send-keys / discount Enter
await 'Accept discount codes'
terminal send-keys d
await 'lib/discount.sh  new'
terminal send-keys '<' '<' '<'
await 'Any prefix of a code'
terminal send-keys '}' '}'
await 'undiscounted'
# Syntax colours and the end of any message follow by themselves, with no text to wait for.
sleep 6
picture diff
