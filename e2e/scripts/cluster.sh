#!/bin/bash
# A throw-away Kubernetes, made of the real programs. DIR holds everything about one cluster.
#   cluster.sh host-runs-pods              fails, saying why, if `node` cannot work here
#   cluster.sh control-plane DIR P1 P2 P3  etcd, API server and controllers, on these loopback ports
#   cluster.sh node DIR                    those, the scheduler, kubelet and containerd, in private namespaces
#   cluster.sh run DIR COMMAND...          runs a command where it can reach the cluster
#   cluster.sh image DIR NAME ROOT         loads a folder into the node as an image
#   cluster.sh signal DIR NAME SIGNAL      signals one daemon of a control plane, such as api
#   cluster.sh down DIR
set -euo pipefail
scripts=$(dirname "$(readlink -f "$0")")
tools=${PENSTOCK_TOOLS:-/var/tmp/penstock-tools-$(id -u)}
verb=${1:-}
dir=${2:-}

export PATH=$tools/conda/bin:$tools/debian/usr/bin:$tools/debian/usr/sbin:$PATH:/usr/sbin:/sbin
export KUBECONFIG=$dir/kubeconfig KUBECACHEDIR=$dir/cache HELM_CACHE_HOME=$dir/cache
export CONTAINERD_ADDRESS=$dir/containerd.sock CONTAINERD_NAMESPACE=k8s.io
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY

# spawn NAME COMMAND...: starts a daemon. Its start time tells it from a later process with its id.
spawn() {
  setsid "${@:2}" >"$dir/$1.log" 2>&1 </dev/null &
  echo "$! $(start_time $!) $1" >>"${pids:-$dir/pids}"
}

start_time() { awk '$3 != "Z" { print $22 }' "/proc/$1/stat" 2>/dev/null || true; }

# await WHAT COMMAND...
await() {
  local deadline=$((SECONDS + 120))
  until "${@:2}" >/dev/null 2>&1; do
    if ((SECONDS > deadline)); then
      echo "Gave up waiting for $1." >&2
      tail -n 8 "$dir"/*.log >&2
      exit 1
    fi
    sleep 0.2
  done
}

# shellcheck source=e2e/scripts/control-plane.sh
source "$scripts/control-plane.sh"
# shellcheck source=e2e/scripts/node.sh
source "$scripts/node.sh"

down() {
  [ -e "$dir/pids" ] || return 0
  tac "$dir/pids" | while read -r pid started _; do
    while [ -n "$started" ] && [ "$(start_time "$pid")" = "$started" ]; do
      kill -KILL "$pid" 2>/dev/null || true
      sleep 0.05
    done
  done
  remove_cgroups
  rm -rf --one-file-system "$dir"
}

case $verb in
host-runs-pods) host_runs_pods ;;
control-plane) start_control_plane 127.0.0.1 "$3" "$4" "$5" --bind-address 127.0.0.1 --endpoint-reconciler-type none ;;
node) start_node ;;
node-init) node_init ;;
run) if [ -e "$dir/cgroups" ]; then enter_node "${@:3}"; else exec "${@:3}"; fi ;;
image) load_image "$3" "$4" '["penstock"]' ;;
signal) kill "-$4" "$(awk -v name="$3" '$3 == name { print $1 }' "$dir/pids")" ;;
down) down ;;
*) sed -n '2,9s/^# //p' "$0" >&2 && exit 2 ;;
esac
