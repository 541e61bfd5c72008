# Posts the current orders, and then each change of them, to a URL.
# A Pipeline with `changelog: {table: changes}` writes the database, whose URL is in the Secret orders-sink.
# See docs/guides/webhook.md.
apiVersion: penstock.dev/v1alpha1
kind: Sink
metadata:
  name: orders
spec:
  database:
    urlSecretRef: {name: orders-sink, key: database}
  log: changes
  tables: [orders]
  webhook:
    url: https://hooks.example.com/orders
    signingSecretRef: {name: orders-sink, key: signing-secret}
    headers:
      - name: Authorization
        valueSecretRef: {name: orders-sink, key: authorization}
