#!/usr/bin/env bash
# Installs the real peers that the tests talk to, and runs the tests. Arguments go to `cargo test`.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/peers.sh
source scripts/peers.sh

cargo test --locked "$@"
