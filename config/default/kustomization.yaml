# The Helm chart, rendered with its default values. An overlay that changes the image must also
# patch the operator's --worker-image argument, as docs/guides/install.md shows.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../crd, namespace.yaml, operator.yaml]
