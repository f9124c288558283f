# shellcheck shell=bash
# Installs what ./dev needs.

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

services_started_at_boot() {
  compgen -G '/etc/systemd/system/multi-user.target.wants/*.service' | sed 's|.*/||' | sort || true
}

# Takes the list from before an installation.
disable_new_services() {
  command -v systemctl >/dev/null || return 0
  for service in $(comm -13 <(echo "$1") <(services_started_at_boot)); do
    as_root systemctl disable --quiet "$service"
  done
}

# Debian starts a server as it is installed, and at every boot. We want only the programs, as tests and
# benchmarks start their own copies. Services that were there before are left alone.
install_without_services() (
  before=$(services_started_at_boot)
  own_policy=
  trap 'as_root rm -f "$own_policy"; disable_new_services "$before"' EXIT
  if [[ ! -e /usr/sbin/policy-rc.d ]]; then
    own_policy=/usr/sbin/policy-rc.d
    printf '#!/bin/sh\nexit 101\n' | as_root tee "$own_policy" >/dev/null
    as_root chmod +x "$own_policy"
  fi
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
)

install_packages() {
  local package missing=()
  for package; do
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
      missing+=("$package")
  done
  if ((${#missing[@]} > 0)); then
    echo "Installing Debian packages: ${missing[*]}"
    install_without_services "${missing[@]}"
  fi
}

install_with_node() {
  install_packages "$@"
  if ! cmp --silent package-lock.json node_modules/.installed-lock.json; then
    echo "Installing the npm packages in package.json under node_modules/"
    npm ci --loglevel=error
    cp package-lock.json node_modules/.installed-lock.json
  fi
}
