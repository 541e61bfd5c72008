# Produces each table's rows and changes to the topic shop.SCHEMA.TABLE.
# A Pipeline with `changelog: {table: changes}` writes the database, whose URL is in the Secret orders-sink.
# See docs/guides/kafka.md.
apiVersion: penstock.dev/v1alpha1
kind: Sink
metadata:
  name: orders-kafka
spec:
  database:
    urlSecretRef: {name: orders-sink, key: database}
  log: changes
  kafka:
    brokers: ["kafka.example.com:9093"]
    topicPrefix: shop
    tls:
      caSecretRef: {name: kafka-ca, key: ca.crt}
    sasl:
      mechanism: SCRAM-SHA-512
      username: penstock
      passwordSecretRef: {name: orders-sink, key: kafka-password}
