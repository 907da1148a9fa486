# shellcheck shell=bash
# Source this to install the programs that the tests and the benchmark use, and to put them on PATH.
# It needs Debian or Ubuntu. What those do not package comes from conda-forge, through micromamba, mamba or conda.
# With none of the three, such programs are listed in `missing_peers`.

missing_peers=()
conda=$(type -P micromamba || type -P mamba || type -P conda || true)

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
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/$1 program programs
  read -ra programs <<<"$2"
  export PATH=$PATH:/usr/sbin:$prefix/bin
  if [[ -n $conda ]] && ! hash "${programs[@]}" 2>/dev/null; then
    "$conda" create -y -q -p "$prefix" --override-channels -c conda-forge "${@:3}"
  fi
  for program in "${programs[@]}"; do
    hash "$program" 2>/dev/null || missing_peers+=("$program")
  done
}

how_to_get_peers() {
  echo "These programs are missing: ${missing_peers[*]}"
  echo "Put micromamba, mamba or conda on PATH, and run this again: it will install them from conda-forge."
  echo "Or put the programs on PATH yourself, with version 3 or later of cosign, 5 of kustomize and 2 of Poetry."
}

require_every_peer() {
  ((${#missing_peers[@]})) || return 0
  how_to_get_peers >&2
  return 1
}

install_debs apache2-utils apt-utils bzip2 curl docker-registry git git-lfs gpg gpg-agent gpgv nginx-light openssh-client \
  openssh-server openssl python3-jsonschema strace tinyproxy-bin xz-utils zstd
install_debs createrepo-c dnf rpm zypper
hash containerd ctr 2>/dev/null || install_debs containerd
if [[ -z $conda ]]; then
  hash skopeo 2>/dev/null || install_debs skopeo
  hash pip 2>/dev/null || install_debs python3-pip
fi
install_from_conda_forge stowage-test-tools 'skopeo crane cosign helm helmfile kustomize' \
  skopeo crane 'cosign>=3' kubernetes-helm helmfile 'kustomize>=5'
install_from_conda_forge stowage-python-tools 'uv poetry pip hf' uv 'poetry>=2' pip huggingface_hub
install_from_conda_forge stowage-test-gitea gitea gitea
