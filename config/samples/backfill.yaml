# Fills a new column of a live table. The Secret shop-backfill has the database's URL under the key url.
# See docs/guides/backfill.md.
apiVersion: penstock.dev/v1alpha1
kind: Backfill
metadata:
  name: lower-case-emails
spec:
  database:
    urlSecretRef: {name: shop-backfill, key: url}
  table: public.customers
  set:
    email_lower: lower(email)
  where: email_lower IS NULL AND email IS NOT NULL
  maxRowsPerSecond: 5000
  maxReplicationLag: 10s
