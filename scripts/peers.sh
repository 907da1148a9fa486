# shellcheck shell=bash
# Source this to install the programs that the tests and the benchmark use, and to put them on PATH.
# It needs Debian or Ubuntu, and micromamba, mamba or conda for the programs that those do not package.

# Installs those of the Debian packages that are missing.
install_debs() {
  local package missing=() root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || root=(sudo)
  "${root[@]}" apt-get update -qq
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

install_from_conda_forge() {
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/stowage-test-tools conda
  export PATH=$PATH:/usr/sbin:$prefix/bin
  hash skopeo cosign helm crane 2>/dev/null && return
  if ! conda=$(type -P micromamba mamba conda | head -1) && [[ -z $conda ]]; then
    echo "Install micromamba, or put skopeo, crane, helm and cosign 3 on PATH." >&2
    return 1
  fi
  "$conda" create -y -q -p "$prefix" --override-channels -c conda-forge skopeo crane 'cosign>=3' kubernetes-helm
}

install_debs apache2-utils apt-utils bzip2 curl docker-registry git gpg gpg-agent gpgv nginx-light openssh-client \
  openssh-server openssl strace tinyproxy-bin xz-utils zstd
hash containerd ctr 2>/dev/null || install_debs containerd
install_from_conda_forge
