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

# Takes a folder's name, the programs that are needed, and the packages that hold them.
install_from_conda_forge() {
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/$1 programs conda
  read -ra programs <<<"$2"
  export PATH=$PATH:/usr/sbin:$prefix/bin
  hash "${programs[@]}" 2>/dev/null && return
  if ! conda=$(type -P micromamba mamba conda | head -1) && [[ -z $conda ]]; then
    echo "Install micromamba, or put these on PATH: ${*:3}" >&2
    return 1
  fi
  "$conda" create -y -q -p "$prefix" --override-channels -c conda-forge "${@:3}"
}

install_debs apache2-utils apt-utils bzip2 curl docker-registry git git-lfs gpg gpg-agent gpgv nginx-light openssh-client \
  openssh-server openssl python3-jsonschema strace tinyproxy-bin xz-utils zstd
install_debs createrepo-c dnf rpm zypper
hash containerd ctr 2>/dev/null || install_debs containerd
install_from_conda_forge stowage-test-tools 'skopeo crane cosign helm helmfile kustomize' \
  skopeo crane 'cosign>=3' kubernetes-helm helmfile 'kustomize>=5'
install_from_conda_forge stowage-python-tools 'uv poetry pip hf' uv 'poetry>=2' pip huggingface_hub
install_from_conda_forge stowage-test-gitea gitea gitea
