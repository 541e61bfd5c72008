# Keeps a shop's European orders, without card numbers, in a reporting database.
# The Secret shop-databases has one connection URL under each of the keys source and target.
# See docs/getting-started.md.
apiVersion: penstock.dev/v1alpha1
kind: Pipeline
metadata:
  name: eu-orders
spec:
  source:
    urlSecretRef: {name: shop-databases, key: source}
  target:
    urlSecretRef: {name: shop-databases, key: target}
  tables:
    - name: public.orders
      where: region = 'EU' AND total > 0
      excludeColumns: [card_number]
    - name: public.customers
      includeColumns: [name, country]
      target: crm_customers
