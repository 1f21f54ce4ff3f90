# `terraform_data` stands in for a provider's resources, so that this runs with no cloud account.
apiVersion: core.oam.dev/v1beta1
kind: ComponentDefinition
metadata:
  name: database
spec:
  schematic:
    terraform:
      configuration: |
        variable "prefix" { type = string }
        variable "name" { type = string }
        variable "size_gb" { type = number }

        resource "terraform_data" "server" {
          input = { name = "${var.prefix}-${var.name}", size_gb = var.size_gb }
        }

        output "HOST" {
          value = "${terraform_data.server.output.name}.example.org"
        }
