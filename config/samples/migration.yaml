# Moves a whole database. When it is time to switch, stop the application and turn the cutover on.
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
    - name: "*"
  cutover: false
