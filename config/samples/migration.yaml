# Moves tables to another database. To switch over, stop the application and set cutover to true.
# See docs/guides/migrate.md.
apiVersion: penstock.dev/v1alpha1
kind: Pipeline
metadata:
  name: migration
spec:
  source:
    urlSecretRef: {name: shop-databases, key: source}
  target:
    urlSecretRef: {name: shop-databases, key: target}
  tables:
    # Every table in the schema public, or in a MySQL URL's database.
    # For every schema of a PostgreSQL database, write "*.*".
    - name: "*"
  # The target tables get their defaults, constraints and indexes too.
  createTables: Complete
  cutover: false
