# shellcheck shell=bash
# Part of cluster.sh: a node that runs real Pods. It lives in namespaces of its own, so its network
# reaches nothing outside, and killing its first process takes every Pod, mount and link with it.
: "${dir?}" "${tools?}" "${scripts?}" "${service_ip?}"

node_ip=10.244.0.1
hierarchies=(cpu cpuacct cpuset memory devices freezer blkio pids systemd)

host_runs_pods() {
  if [ "$(id -u)" != 0 ]; then
    echo "the node needs root"
  elif ! type apt-get dpkg ip unshare nsenter >/dev/null 2>&1; then
    echo "the node needs Debian's apt-get, iproute2 and util-linux"
  elif ! [ -w /sys/fs/cgroup/memory/cgroup.procs ]; then
    echo "the node needs writable version 1 cgroups"
  elif ! unshare --net --mount true 2>/dev/null; then
    echo "namespaces cannot be made"
  else
    return 0
  fi
  return 1
}

start_node() {
  local hierarchy parent group
  # Below the caller's cgroups, so that whatever limits the caller limits the Pods.
  for hierarchy in "${hierarchies[@]}"; do
    parent=/sys/fs/cgroup/$hierarchy$(awk -F: -v name="$hierarchy" '$2 ~ "(^|[,=])" name "(,|$)" { print $3 }' /proc/self/cgroup)
    group=${parent%/}/penstock-test-$$
    mkdir -p "$group"
    echo "$group" >>"$dir/cgroups"
    if [ "$hierarchy" = cpuset ]; then cp "$parent"/cpuset.{cpus,mems} "$group"; fi
    # Or the whole node would get no more of a busy machine than any one process beside it.
    if [ "$hierarchy" = cpu ]; then echo 8192 >"$group/cpu.shares"; fi
  done
  # shellcheck disable=SC2016 # The inner shell expands these.
  spawn node bash -ec 'while read -r group; do echo $$ >"$group/cgroup.procs"; done <"$1/cgroups"
    exec unshare --net --pid --mount --uts --ipc --cgroup --fork --kill-child --mount-proc "$0" node-init "$1"' \
    "$scripts/cluster.sh" "$dir"
  await "the node" test -e "$dir/ready"
}

remove_cgroups() {
  [ -e "$dir/cgroups" ] || return 0
  sort -u "$dir/cgroups" | while read -r group; do
    await "the node's processes to end" find "$group" -depth -type d -exec rmdir {} +
  done
}

enter_node() {
  local unshare init
  read -r unshare _ <"$dir/pids"
  init=$(cat "/proc/$unshare/task/$unshare/children")
  exec nsenter --target "${init% }" --net -- "$@"
}

# Process 1 of the node's namespaces.
node_init() {
  [ $$ = 1 ]
  export pids=/dev/null
  export LD_LIBRARY_PATH=$tools/debian/usr/lib/x86_64-linux-gnu
  export XTABLES_LIBDIR=$LD_LIBRARY_PATH/xtables
  hostname node
  isolate_file_system
  make_network
  start_containerd
  start_control_plane $node_ip 6443 2379 2380 --kubelet-preferred-address-types InternalIP \
    --kubelet-client-certificate "$dir/admin.crt" --kubelet-client-key "$dir/admin.key"
  spawn scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false
  start_kubelet
  touch "$dir/ready"
  while true; do sleep infinity; done
}

isolate_file_system() {
  local hierarchy folder setting
  umount --recursive --lazy /sys
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for hierarchy in "${hierarchies[@]}"; do
    mkdir "/sys/fs/cgroup/$hierarchy"
    mount -t cgroup -o "${hierarchy/systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$hierarchy"
  done
  # The kubelet, the shims and the network plugins write to fixed places in these.
  for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs $folder; done
  # The kubelet would change these for the whole machine, unless they seem right already.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    shadow "/proc/sys/${setting%=*}" "${setting#*=}"
  done
  shadow /etc/resolv.conf "nameserver 127.0.0.1"
  shadow /etc/hosts "127.0.0.1 localhost"$'\n'"$node_ip node"
  mount --make-rshared /
}

# shadow FILE TEXT
shadow() {
  local copy
  copy=$(mktemp -p /run)
  echo "$2" >"$copy"
  mount --bind "$copy" "$1"
}

# One bridge for the Pods, and one rule in place of kube-proxy.
make_network() {
  ip link set lo up
  ip link add pods address 02:00:00:00:00:01 type bridge
  ip address add $node_ip/24 dev pods
  ip link set pods up
  ip route add "$service_ip" dev pods
  iptables -t nat -A PREROUTING -d "$service_ip" -p tcp --dport 443 -j DNAT --to-destination $node_ip:6443
  mkdir "$dir/cni"
  cat >"$dir/cni/pods.conflist" <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "${node_ip%.1}.0/24", "gateway": "$node_ip"}]]}}]}
JSON
}

start_containerd() {
  cat >"$dir/containerd.toml" <<TOML
version = 2
root = "$dir/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
grpc.address = "$CONTAINERD_ADDRESS"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:test"
restrict_oom_score_adj = true
cni = { bin_dir = "$tools/debian/usr/lib/cni", conf_dir = "$dir/cni" }
TOML
  spawn containerd containerd --config "$dir/containerd.toml"
  await containerd ctr version

  # There is no registry, so the sandbox image is this machine's `sleep`.
  local file
  for file in /bin/sleep $(LD_LIBRARY_PATH='' ldd /bin/sleep | grep -oP '\s\K/\S+(?= \()'); do
    install -D "$file" "$dir/pause$file"
  done
  load_image localhost/pause:test "$dir/pause" '["/bin/sleep", "infinity"]'
}

# load_image NAME ROOT ENTRYPOINT: with the user and the path that the Dockerfile sets.
load_image() {
  local archive digest
  archive=$(mktemp -d -p "$dir")
  tar -C "$2" --owner=0 --group=0 --mode=a+rX -cf "$archive/layer.tar" .
  read -r digest _ < <(sha256sum "$archive/layer.tar")
  cat >"$archive/config.json" <<JSON
{"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]},
 "config": {"User": "65532:65532", "Env": ["PATH=/bin"], "Entrypoint": $3}}
JSON
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$1\"], \"Layers\": [\"layer.tar\"]}]" >"$archive/manifest.json"
  tar -C "$archive" -c manifest.json config.json layer.tar | ctr images import - >/dev/null
  rm -r "$archive"
}

start_kubelet() {
  cat >"$dir/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $node_ip
authentication: {x509: {clientCAFile: $dir/ca.crt}}
containerRuntimeEndpoint: unix://$CONTAINERD_ADDRESS
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
evictionHard: {memory.available: 0%, nodefs.available: 0%, imagefs.available: 0%}
imageGCHighThresholdPercent: 100
syncFrequency: 3s
volumePluginDir: $dir/plugins
YAML
  spawn kubelet kubelet --config "$dir/kubelet.yaml" --kubeconfig "$KUBECONFIG" --node-ip $node_ip \
    --root-dir "$dir/kubelet" --cert-dir "$dir/kubelet/pki"
  await "the kubelet" kubectl wait node/node --for condition=Ready --timeout 5s
  await "the node's taints to go" is_untainted
}

is_untainted() { [ -z "$(kubectl get node node -o 'jsonpath={.spec.taints}')" ]; }
