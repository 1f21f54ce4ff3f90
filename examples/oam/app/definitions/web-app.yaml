apiVersion: core.oam.dev/v1beta1
kind: ComponentDefinition
metadata:
  name: web-app
spec:
  schematic:
    terraform:
      configuration: |
        variable "prefix" { type = string }
        variable "name" { type = string }
        variable "settings" { type = map(string) }

        resource "terraform_data" "site" {
          input = { name = "${var.prefix}-${var.name}", settings = var.settings }
        }
