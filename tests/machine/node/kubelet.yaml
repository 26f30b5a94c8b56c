apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: systemd
clusterDNS: [10.0.2.15]
clusterDomain: cluster.local
runtimeRequestTimeout: 10m
