apiVersion: v2
name: penstock
description: Keeps chosen rows and columns of one database in another
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [replication, postgresql, mysql, mariadb, change-data-capture]
