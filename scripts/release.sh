#!/usr/bin/env bash
# Builds one static Linux binary, and packs it with the manual, the man page and shell completions.
set -euo pipefail
cd "$(dirname "$0")/.."

target=$(rustc -vV | sed -n 's/^host: //p')
# Naming the target keeps these flags away from build scripts and procedural macros.
RUSTFLAGS="-C target-feature=+crt-static -C strip=symbols" cargo build --release --locked --target "$target" --bin stowage
out=${CARGO_TARGET_DIR:-target}
binary=$out/$target/release/stowage
if readelf -d "$binary" | grep NEEDED; then
  echo "The binary needs shared libraries." >&2
  exit 1
fi

name=$("$binary" --version | tr ' ' -)-$target
folder=$out/dist/$name
rm -rf "$folder"
mkdir -p "$folder/completions"
cp -r "$binary" README.md CHANGELOG.md docs bundles/examples/deploy "$folder"
"$binary" generate man >"$folder/stowage.1"
for shell in bash zsh fish; do
  "$binary" generate "$shell" >"$folder/completions/stowage.$shell"
done
tar -C "$out/dist" -czf "$folder.tar.gz" "$name"
(cd "$out/dist" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$folder.tar.gz"
