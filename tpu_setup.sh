#!/usr/bin/env bash
set -euo pipefail

usage() {
  cat <<'END'
Run lsl_jax on every host of a Cloud TPU slice.

Usage: tpu_setup.sh [OPTION]... ACTION [ARGUMENT]...

Actions:
  create NAME                Create a slice.
  install NAME               Install this checkout on all its hosts.
  copy NAME FILE...          Copy files or folders to the home folder of all its hosts.
  run NAME -- COMMAND...     Run a command on all its hosts, with lsl-jax on the PATH.
  fetch NAME PATH            Copy a file or folder from one host to this folder.
  delete NAME                Delete the slice and its disks; gcloud asks first, unless --yes.
  install-here               Install this checkout on this host, however it was created.

Options:
  --zone ZONE, --project ID  By default, those that gcloud is set to.
  --type TYPE                For create: the accelerator type (v5litepod-16).
  --runtime VERSION          For create: the software version (v2-alpha-tpuv5-lite).
  --spot                     For create: use spot capacity, which can be preempted.
  --worker NUMBER            For fetch: the host to copy from (0).
  --yes                      Never ask.
  --dry-run                  Print the commands, and run none.
  --help                     Print this.
END
}

fail() {
  echo "Error: $1; see tpu_setup.sh --help." >&2
  exit 2
}

# Words as one line that any POSIX shell splits into the same words.
quoted() {
  local word line='' quote="'\\''"
  for word in "$@"; do
    [[ $word =~ ^[A-Za-z0-9_./:,@%+-][A-Za-z0-9_./:,@%+=-]*$ ]] || word="'${word//\'/$quote}'"
    line+=" $word"
  done
  printf '%s' "${line# }"
}

execute() {
  if $dry_run; then printf '%s\n' "$(quoted "$@")"; else "$@"; fi
}

tpu() {
  execute gcloud compute tpus tpu-vm "$@" ${common[@]+"${common[@]}"}
}

on_all_hosts() {
  tpu ssh "$name" --worker=all --command="$1"
}

# TPU images ship a Python that is too old, so uv fetches one.
install_here() {
  execute python3 -m pip install --quiet --upgrade --target "$HOME/lsl-jax-uv" uv
  execute "$HOME/lsl-jax-uv/bin/uv" venv --allow-existing --python 3.12 "$HOME/$environment"
  execute "$HOME/lsl-jax-uv/bin/uv" pip install --python "$HOME/$environment" \
    --reinstall-package lsl_jax "${checkout}[tpu]"
}

install_everywhere() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  execute tar -czf "$scratch/lsl-jax.tar.gz" -C "$checkout" --exclude=__pycache__ \
    lsl_jax pyproject.toml README.md LICENSE tpu_setup.sh
  tpu scp "$scratch/lsl-jax.tar.gz" "$name:" --worker=all
  on_all_hosts "rm -rf lsl-jax-source && mkdir lsl-jax-source &&
    tar -xzf lsl-jax.tar.gz -C lsl-jax-source && bash lsl-jax-source/tpu_setup.sh install-here"
}

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
environment=lsl-jax-env
type=v5litepod-16 runtime=v2-alpha-tpuv5-lite dry_run=false create_option='' worker=''
common=() spot=() words=()

while (($#)); do
  case $1 in
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --zone | --project | --type | --runtime | --worker)
      (($# > 1)) || fail "$1 needs a value"
      case $1 in
        --type) type=$2 create_option=$1 ;;
        --runtime) runtime=$2 create_option=$1 ;;
        --worker) worker=$2 ;;
        *) common+=("$1=$2") ;;
      esac
      shift
      ;;
    --spot) spot=(--spot) create_option=$1 ;;
    --yes) common+=(--quiet) ;;
    --dry-run) dry_run=true ;;
    -h | --help) usage && exit ;;
    --) words+=("${@:2}") && break ;;
    -*) fail "there is no option $1 (put a command to run after --)" ;;
    *) words+=("$1") ;;
  esac
  shift
done

set -- ${words[@]+"${words[@]}"}
action=${1:-} name=${2:-}
[[ -z $create_option || $action == create ]] || fail "$create_option is only for create"
[[ -z $worker || $action == fetch ]] || fail "--worker is only for fetch"
case $action:$# in
  install-here:1)
    install_here
    exit
    ;;
  create:2 | install:2 | delete:2 | fetch:3) ;;
  copy:[12] | run:[12]) fail "$action needs a slice's name and more" ;;
  copy:* | run:*) ;;
  create:* | install:* | delete:* | fetch:* | install-here:*) fail "wrong arguments for $action" ;;
  *) fail "give an action" ;;
esac
[[ $name =~ ^[a-z][a-z0-9-]*$ ]] || fail "a slice's name has only a-z, 0-9 and -"
$dry_run || command -v gcloud >/dev/null || fail "gcloud is not installed"
shift 2

case $action in
  create) tpu create "$name" --accelerator-type="$type" --version="$runtime" ${spot[@]+"${spot[@]}"} ;;
  install) install_everywhere ;;
  copy) tpu scp --recurse "$@" "$name:" --worker=all ;;
  run) on_all_hosts "export PATH=\"\$HOME/$environment/bin:\$PATH\" && $(quoted "$@")" ;;
  fetch) tpu scp --recurse "$name:$1" . --worker="${worker:-0}" ;;
  delete) tpu delete "$name" ;;
esac
