apiVersion: v1
kind: Namespace
metadata:
  name: penstock
  labels: {pod-security.kubernetes.io/enforce: restricted}
