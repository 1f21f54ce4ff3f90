# Example values for several nodes: two serve the web, and two others hold production's credentials.

moreSettings: |
  database = { file = "/etc/plangate/database-url" }

  [storage]
  account = "yourplangate"
  container = "plangate"
  key = { file = "/etc/plangate/storage-key" }
  env = { ARM_TENANT_ID = "00000000-0000-0000-0000-000000000000", ARM_CLIENT_ID = "00000000-0000-0000-0000-000000000000" }

workloadIdentity:
  enabled: true

pools:
  - name: web
    replicas: 2
    settings: |
      node = { worker = false }
    resources:
      requests: { cpu: 100m, memory: 256Mi }
  - name: production
    replicas: 2
    # What the Secret `plangate` has, and storage-key.
    secret: plangate-production
    settings: |
      node = { web = false, environments = ["production"] }
