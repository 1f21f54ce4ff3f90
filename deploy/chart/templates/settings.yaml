{{- range .Values.pools }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-{{ .name }}
  labels: {{- include "plangate.poolLabels" (list $ .) | nindent 4 }}
data:
  server.toml: {{ include "plangate.settings" (list $ .) | toJson }}
{{- end }}
