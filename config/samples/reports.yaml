# Keeps two reports current in a PostgreSQL database, from a shop in any database.
# The Secret shop-databases has one connection URL under each of the keys source and target.
# See docs/guides/views.md.
apiVersion: penstock.dev/v1alpha1
kind: Pipeline
metadata:
  name: reports
spec:
  source:
    urlSecretRef: {name: shop-databases, key: source}
  target:
    urlSecretRef: {name: shop-databases, key: target}
  tables:
    - name: orders
      excludeColumns: [card_number]
    - name: customers
      includeColumns: [name, country]
  views:
    - name: revenue_by_country
      query: |
        SELECT c.country, count(*) AS orders, sum(o.total) AS revenue
        FROM orders o JOIN customers c ON c.id = o.customer_id GROUP BY 1
    - name: revenue_with_total
      interval: 5m
      query: SELECT country, sum(revenue) AS revenue FROM revenue_by_country GROUP BY ROLLUP (country)
