# shellcheck shell=bash
# Part of cluster.sh: etcd, the API server with RBAC, and the controller manager.
: "${dir?}"

# The address at which Pods expect the API server.
service_ip=10.96.0.1

# certificate NAME SUBJECT [OPTION...]
certificate() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
    -keyout "$dir/$1.key" -out "$dir/$1.crt" -subj "$2" "${@:3}" 2>/dev/null
}

make_credentials() {
  local signed=(-CA "$dir/ca.crt" -CAkey "$dir/ca.key" -addext basicConstraints=CA:FALSE)
  certificate ca /CN=cluster
  certificate api /CN=api "${signed[@]}" -addext "subjectAltName=IP:127.0.0.1,IP:$service_ip"
  certificate admin /O=system:masters/CN=admin "${signed[@]}"
  openssl genrsa -out "$dir/accounts.key" 2048 2>/dev/null
  cat >"$KUBECONFIG" <<YAML
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "https://127.0.0.1:$1", certificate-authority: $dir/ca.crt}}]
users: [{name: admin, user: {client-certificate: $dir/admin.crt, client-key: $dir/admin.key}}]
YAML
  chmod 600 "$KUBECONFIG"
}

# start_control_plane ADDRESS API_PORT ETCD_PORT PEER_PORT [API SERVER OPTION...]
start_control_plane() {
  local etcd=http://127.0.0.1:$3 peer=http://127.0.0.1:$4
  make_credentials "$2"
  spawn etcd etcd --data-dir "$dir/etcd" --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
    --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"
  spawn api kube-apiserver --etcd-servers "$etcd" --advertise-address "$1" --secure-port "$2" \
    --tls-cert-file "$dir/api.crt" --tls-private-key-file "$dir/api.key" --client-ca-file "$dir/ca.crt" \
    --enable-admission-plugins OwnerReferencesPermissionEnforcement \
    --authorization-mode RBAC --service-cluster-ip-range "${service_ip%.1}.0/24" \
    --service-account-issuer https://kubernetes.default.svc --service-account-key-file "$dir/accounts.key" \
    --service-account-signing-key-file "$dir/accounts.key" "${@:5}"
  await "the API server" kubectl get --raw /readyz
  spawn controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false \
    --root-ca-file "$dir/ca.crt" --service-account-private-key-file "$dir/accounts.key" \
    --kube-api-qps 200 --kube-api-burst 400 --flex-volume-plugin-dir "$dir/plugins"
  await "the controllers" kubectl get serviceaccount default
}
