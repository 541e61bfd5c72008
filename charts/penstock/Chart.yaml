apiVersion: v2
name: penstock
description: A Kubernetes operator for change data capture between PostgreSQL, MySQL and MariaDB databases
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [replication, postgresql, mysql, mariadb, change-data-capture]
