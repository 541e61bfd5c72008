#!/bin/bash
# Installs the servers and programs that the tests, the demo and the benchmark run. Everything goes
# into one folder: nothing is installed system-wide, and no service is started. The folder is not
# under $HOME because PostgreSQL will not run as root, and root's home is closed to other users.
set -euo pipefail
tools=${PENSTOCK_TOOLS:-/var/tmp/penstock-tools-$(id -u)}

conda_packages=(postgresql=18 etcd kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34
  kubernetes-helm=4 openssl shellcheck)
debian_packages=(containerd runc containernetworking-plugins iptables libip4tc2 libip6tc2 libxtables12
  libnftnl11 libnfnetlink0 libnetfilter-conntrack3)

fail() {
  echo "$1" >&2
  exit 1
}

# Whether a folder was installed, whole, from this very list.
is_current() { [ "$(cat "$1/.packages" 2>/dev/null)" = "$2" ]; }

install_conda_packages() {
  local conda
  conda=$(type -P micromamba mamba conda | head -n 1) || true
  [ -n "$conda" ] || fail "Install micromamba (https://mamba.readthedocs.io) or conda: the test servers come from conda-forge."
  echo "Installing PostgreSQL and Kubernetes into $tools/conda"
  rm -rf "$tools/conda"
  "$conda" create --yes --quiet --prefix "$tools/conda" --override-channels --channel conda-forge "${conda_packages[@]}" >/dev/null
  echo "${conda_packages[*]}" >"$tools/conda/.packages"
}

unpack_debian_packages() {
  echo "Unpacking containerd into $tools/debian"
  rm -rf "$tools/debian"
  mkdir -p "$tools/debian/archives"
  apt-get update -qq
  (cd "$tools/debian/archives" && apt-get download -qq -o APT::Sandbox::User=root "${debian_packages[@]}")
  for archive in "$tools"/debian/archives/*.deb; do dpkg --extract "$archive" "$tools/debian"; done
  for name in iptables{,-save,-restore} ip6tables{,-save,-restore}; do
    ln -sf xtables-legacy-multi "$tools/debian/usr/sbin/$name"
  done
  echo "${debian_packages[*]}" >"$tools/debian/.packages"
}

command -v cargo >/dev/null || fail "Install Rust 1.95 or later (https://rustup.rs)."
command -v cc >/dev/null || fail "Install a C compiler, such as Debian's build-essential."
umask 022
mkdir -p "$tools"
[ -O "$tools" ] || fail "$tools belongs to another user. Set PENSTOCK_TOOLS to a folder of your own."
is_current "$tools/conda" "${conda_packages[*]}" || install_conda_packages
if "$(dirname "$0")/cluster.sh" host-runs-pods >/dev/null; then
  is_current "$tools/debian" "${debian_packages[*]}" || unpack_debian_packages
fi
