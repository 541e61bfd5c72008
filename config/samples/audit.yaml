# An audit trail: keeps 90 days of changes to orders and customers in one history table.
# See docs/guides/history.md.
apiVersion: penstock.dev/v1alpha1
kind: Pipeline
metadata:
  name: audit
spec:
  source:
    urlSecretRef: {name: shop-databases, key: source}
  target:
    urlSecretRef: {name: shop-databases, key: target}
  tables:
    - name: orders
      target: audit_log
      excludeColumns: [card_number]
      history: {retention: 90d}
    - name: customers
      target: audit_log
      where: country = 'DE'
      history: {retention: 90d, actions: [Update, Delete]}
