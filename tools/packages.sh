# shellcheck shell=bash
# Sourced by the scripts beside it, from the top of the tree.

# install_packages GROUP: installs what that group of packages.txt, and those above it, still lack.
install_packages() {
  local package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so nothing is installed; tools/packages.txt lists what is needed." >&2
    return
  fi
  while read -r package; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || missing+=("$package")
  done < <(awk -v last="[$1]" '/^\[/ { if (done) exit; done = $0 == last; next } /^[a-z]/' tools/packages.txt)
  ((${#missing[@]} > 0)) || return 0

  echo "Installing the Debian packages that are missing: ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || {
      echo "That needs root, and sudo is not installed. As root, run: apt-get install ${missing[*]}" >&2
      return 1
    }
    as_root=(sudo)
  fi
  # Debian would start these as services, and on a machine with InfiniBand they would join the real fabric, or
  # report on it to the network.
  local masked=()
  if [[ -d /run/systemd/system ]]; then
    if [[ " ${missing[*]} " == *" opensm "* ]]; then masked+=(opensm.service); fi
    if [[ " ${missing[*]} " == *" ibacm "* ]]; then masked+=(ibacm.service ibacm.socket); fi
    if [[ " ${missing[*]} " == *" prometheus-node-exporter "* ]]; then masked+=(prometheus-node-exporter.service); fi
    ((${#masked[@]} == 0)) || "${as_root[@]}" systemctl mask --quiet "${masked[@]}"
  fi
  "${as_root[@]}" apt-get update -qq || true # One broken source among several does no harm.
  local log
  log=$("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" 2>&1) || {
    echo "$log" >&2
    return 1
  }
  ((${#masked[@]} == 0)) || echo "Masked, so that they touch no real fabric (systemctl unmask undoes it): ${masked[*]}"
}

# install_newest_boost FOLDER: from conda-forge, since Debian 12 has only the oldest that madbind supports.
# It brings the newer libstdc++ that its libraries need, which is why the preset links from that folder.
install_newest_boost() {
  local version=1.91
  [[ ! -d $1/lib/cmake/Boost-$version.0 ]] || return 0
  command -v micromamba >/dev/null || {
    echo "This build takes Boost $version from conda-forge, and needs micromamba on the PATH for that." >&2
    return 1
  }
  echo "Installing Boost $version from conda-forge in $1"
  rm -rf "$1"
  micromamba create --quiet --yes --prefix "$PWD/$1" --channel conda-forge "libboost-devel=$version"
}
