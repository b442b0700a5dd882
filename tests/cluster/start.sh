#!/bin/bash
# start.sh TOOLS SCRATCH COMMAND...: starts the cluster, and runs COMMAND beside it.
set -euo pipefail
[ $$ = 1 ] || { echo "this mounts over system folders; run .ci/cluster" >&2; exit 1; }
tools=$1 scratch=$2
shift 2
cd "$scratch"
export HOME=$scratch KUBECONFIG=$scratch/admin.conf
export PATH=$tools/debian/usr/bin:$tools/debian/usr/sbin:/usr/bin:/usr/sbin:$tools/conda/bin

# await WHAT COMMAND...
await() {
    for _ in $(seq 240); do "${@:2}" >/dev/null 2>&1 && return; sleep 0.5; done
    tail -n 5 ./*.log >&2
    echo "gave up waiting for $1" >&2
    exit 1
}

# The node's folders, cgroups and kernel settings are this mount namespace's alone.
mount --make-rprivate /
for folder in /run /var/lib /var/log /opt; do mount -t tmpfs none $folder; done
mount --make-rshared /
umount --recursive /sys/fs/cgroup
mount -t tmpfs none /sys/fs/cgroup
for group in blkio cpu cpuacct cpuset devices freezer memory pids systemd; do
    options=$group
    [ $group != systemd ] || options=none,name=systemd
    mount --mkdir -t cgroup -o $options none /sys/fs/cgroup/$group
    mkdir -p /sys/fs/cgroup/$group/loopdeck-test
done
cp /sys/fs/cgroup/cpuset/cpuset.{cpus,mems} /sys/fs/cgroup/cpuset/loopdeck-test/
for part in kernel vm; do mount --bind -o ro /proc/sys/$part /proc/sys/$part; done
# kubelet insists on these values, and must not set them for the whole machine.
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
    shown=$(mktemp -p .)
    echo "${setting#*=}" >"$shown"
    mount --bind "$shown" "/proc/sys/${setting%=*}"
done
ip link add node type veth peer name nowhere
ip addr add 192.0.2.1/24 dev node
for link in lo node nowhere; do ip link set $link up; done

# There is no registry, so the image is an archive of busybox, git and loopdeck.
mkdir -p image/{bin,usr/bin,root} networks
mkdir -m 1777 image/tmp
cp "$tools/debian/bin/busybox" image/bin/
for name in sh sleep cat grep hostname; do ln -s busybox image/bin/$name; done
cp /usr/bin/git loopdeck image/usr/bin/
ldd image/usr/bin/* | grep -o ' */lib[^ ]*' | sort -u | xargs cp --parents -L -t image
tar -C image -cf layer.tar .
layer=sha256:$(sha256sum <layer.tar | cut -c -64)
cat >image.json <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["$layer"]},
 "config": {"Env": ["PATH=/bin:/usr/bin", "HOME=/root"], "Cmd": ["sleep", "86400"]}}
END
echo '[{"Config": "image.json", "Layers": ["layer.tar"], "RepoTags": ["localhost/worker:1"]}]' >manifest.json
tar -cf image.tar manifest.json image.json layer.tar

echo '{"cniVersion": "0.4.0", "name": "pods", "type": "ptp", "ipam": {"type": "host-local", "subnet": "198.51.100.0/24"}}' >networks/pods.conf
cat >containerd.toml <<END
version = 2
root = "$scratch/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/worker:1"
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni = { bin_dir = "$tools/debian/usr/lib/cni", conf_dir = "$scratch/networks" }
END
containerd --config containerd.toml &>containerd.log &
etcd --data-dir etcd --unsafe-no-fsync &>etcd.log &

openssl genrsa -out accounts.key 2048 2>/dev/null
printf '%s\n' admin,admin,admin,system:masters developer,developer,developer >tokens.csv
kube-apiserver --bind-address 127.0.0.1 --advertise-address 192.0.2.1 --etcd-servers http://127.0.0.1:2379 \
    --cert-dir certificates --token-auth-file tokens.csv --authorization-mode RBAC \
    --service-account-issuer https://localhost --service-account-key-file accounts.key \
    --service-account-signing-key-file accounts.key --service-cluster-ip-range 203.0.113.0/24 \
    --kubelet-preferred-address-types Hostname &>apiserver.log &
for user in admin developer; do
    cat >$user.conf <<END
current-context: test
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}]
users: [{name: $user, user: {token: $user}}]
contexts: [{name: test, context: {cluster: test, user: $user}}]
END
done
await "the API" kubectl get --raw /readyz
await containerd ctr --namespace k8s.io images import image.tar

alone=(--kubeconfig admin.conf --secure-port 0 --leader-elect=false)
kube-controller-manager "${alone[@]}" --service-account-private-key-file accounts.key &>controllers.log &
kube-scheduler "${alone[@]}" &>scheduler.log &
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 127.0.0.1
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupRoot: /loopdeck-test
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
evictionHard: {memory.available: 100Mi}
failSwapOn: false
featureGates: {KubeletInUserNamespace: true}
healthzPort: 0
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
END
kubelet --config kubelet.yaml --kubeconfig admin.conf --hostname-override localhost --node-ip 192.0.2.1 &>kubelet.log &
await "the node" kubectl wait --for condition=Ready node/localhost --timeout 1s
kubectl create namespace loopdeck
await "the namespace" kubectl get serviceaccount default --namespace loopdeck

# Not exec: the first process has to reap the orphans.
"$@"
