# A masked copy for staging. Orders still join to customers by email, but nobody can read an address.
# See docs/guides/masks.md.
apiVersion: penstock.dev/v1alpha1
kind: Pipeline
metadata:
  name: staging
spec:
  source:
    urlSecretRef: {name: shop-databases, key: source}
  target:
    urlSecretRef: {name: shop-databases, key: target}
  maskKeySecretRef: {name: masking, key: key}
  tables:
    - name: customers
      includeColumns: [email, name, born]
      columns:
        - {name: email, mask: Hash}
        - {name: name, mask: Redact}
        - {name: born, mask: Nullify}
    - name: orders
      includeColumns: [email, total]
      columns:
        - {name: email, mask: Hash}
