#!/usr/bin/env bash
# Builds Stowage, then takes an image, a git repository, a file and two apt packages across a gap, all on loopback.
# If helm is on PATH, it also renders a chart, points its image at the mirror, and proves that.
# STOWAGE names a binary to use instead. Everything else is written to a temporary folder, and removed.
set -euo pipefail

stowage=${STOWAGE:+$(command -v "$STOWAGE")} || { echo "STOWAGE names no program: $STOWAGE" >&2; exit 2; }
[[ -z $stowage || $stowage == /* ]] || stowage=$PWD/$stowage
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD target=${CARGO_TARGET_DIR:-target}
[[ $target == /* ]] || target=$root/$target

step() { printf '\n== %s\n' "$*"; }

# Prints a command, and runs it.
show() {
  echo "\$ ${1##*/} ${*:2}"
  "$@"
}

# Runs a server in the background, and sets `url` to the address that it announces.
start() {
  local line=
  mkfifo greeting
  "$@" >greeting &
  server=$!
  exec 3<greeting
  rm greeting
  until [[ $line == *" at http://"* ]]; do
    read -r line <&3 || { echo "$1 did not start" >&2; exit 1; }
    echo "$line"
  done
  url=${line##* }
}

stop() {
  if [[ -n ${server-} ]]; then
    kill "$server" 2>/dev/null || true
    wait "$server" 2>/dev/null || true
  fi
  server=
}

step "Build"
if [[ -n $stowage ]]; then
  cargo build --locked --target-dir "$target" --example demo-upstream
  upstream=$target/debug/examples/demo-upstream
else
  cargo build --locked --target-dir "$target" --release --bin stowage --example demo-upstream
  stowage=$target/release/stowage upstream=$target/release/examples/demo-upstream
fi

work=$(mktemp -d)
server=
trap 'stop; rm -rf "$work"' EXIT
cd "$work"
cp "$root"/bundles/examples/demo/{stowage,chart}.yaml .
helm=$(type -P helm || true)
documents=(stowage.yaml ${helm:+chart.yaml})
# The user's own settings, cache, keys and proxy play no part.
unset "${!STOWAGE_@}" "${!XDG_@}" DOCKER_CONFIG REGISTRY_AUTH_FILE NETRC {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
export HOME=$work

step "Connected side: a small server plays the hosts that the documents name"
start "$upstream" .
cat >stowage.toml <<EOF
[remap]
"registry.example" = "$url"
"charts.example" = "$url"
"git.example" = "$url"
"files.example" = "$url"
"apt.example" = "$url"
EOF
show "$stowage" plan "${documents[@]}"

step "Fetch it all into one file"
show "$stowage" bundle "${documents[@]}" -o demo.tar.zst --cache connected-cache

step "Cross the gap: the upstream stops, and only demo.tar.zst is kept"
stop
mkdir gap
mv demo.tar.zst gap
rm -r connected-cache
cd gap
show "$stowage" verify demo.tar.zst
show "$stowage" inspect demo.tar.zst

step "Serve the bundle in place, and point the documents at it"
echo "\$ stowage serve demo.tar.zst --listen 127.0.0.1:0 &"
start "$stowage" serve demo.tar.zst --listen 127.0.0.1:0
show "$stowage" rewrite demo.tar.zst -o manifests --registry "$url"
show cat manifests/stowage.yaml

if [[ -n $helm ]]; then
  step "The chart's image has moved too: helm takes the chart from the mirror, and renders it with the overrides"
  show cat manifests/values/greeter.yaml
  show helm template greeter greeter --repo "$url/charts/charts.example" -f manifests/values/greeter.yaml
else
  step "helm is not on PATH, so no chart was rendered. Install it to see one rendered, moved and proven"
fi

step "Check what is served against the bundle, then fetch all that the rewritten document names"
show "$stowage" verify demo.tar.zst --live --registry "$url"
show "$stowage" bundle manifests/stowage.yaml -o again.tar.zst --cache empty-cache

step "Done: everything came from the bundle. The program is $stowage"
