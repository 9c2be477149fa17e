#!/usr/bin/env bash
# usage: bootstrap.sh TARGET [OPTION]...
# Runs mmdebstrap with this machine's own Debian sources, proxies and time-outs.
set -euo pipefail

# shellcheck disable=SC2016  # These are apt's variables.
sources=$(apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
  'Created-By: Packages' 'Origin: Debian' | sort -u)
if [[ -z $sources ]]; then
  echo "bootstrap.sh: apt knows no Debian source; as root, run: apt-get update" >&2
  exit 1
fi
settings=$(apt-config dump --no-empty Acquire::http Acquire::https Acquire::Retries)
mmdebstrap --quiet ${settings:+--aptopt="$settings"} "${@:2}" '' "$1" - <<<"$sources" >&2
