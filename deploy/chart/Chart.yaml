apiVersion: v2
name: plangate
description: GitOps delivery for Terraform
type: application
version: 0.1.0
appVersion: 0.1.0
