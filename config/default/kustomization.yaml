# The chart with its default values. The operator gives workers its own image, so an overlay that
# changes it also has to patch the --worker-image argument: docs/install.md shows how.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../crd, namespace.yaml, operator.yaml]
