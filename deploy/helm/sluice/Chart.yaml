apiVersion: v2
name: sluice
description: A durable job scheduler on PostgreSQL.
version: 0.1.0
kubeVersion: ">=1.30.0-0"
