#!/usr/bin/env bash
# Installs the real peers that the tests talk to, and runs the tests. Arguments go to `cargo test`.
# If some peers cannot be installed, it runs the other tests, and ends by naming those that were not run.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/peers.sh
source scripts/peers.sh

((${#missing_peers[@]})) || exec cargo test --locked "$@"

not_run=$(mktemp)
trap 'rm -f "$not_run"' EXIT
status=0
MISSING_PEERS=${missing_peers[*]} NOT_RUN_LIST=$not_run cargo test --locked \
  --config "target.'cfg(unix)'.runner = ['python3', '$PWD/scripts/without_peers.py']" "$@" || status=$?

if [[ -s $not_run ]]; then
  printf '\nThese tests were NOT RUN, because each needs a missing program:\n'
  sort "$not_run"
  printf '\nTests not run: %s\n' "$(wc -l <"$not_run")"
  how_to_get_peers
fi
exit "$status"
