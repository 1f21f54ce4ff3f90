# A chart, a template and a script beside the code. The apply gets all three as they were when it was planned.
terraform {
  required_version = ">= 1.6"
}

variable "prefix" {
  type = string
}

locals {
  chart = "${path.module}/chart"
}

# With a cluster to install into, give local.chart and the same values to a helm_release instead.
resource "terraform_data" "package" {
  triggers_replace = {
    chart  = { for name in fileset(local.chart, "**") : name => filesha256("${local.chart}/${name}") }
    values = templatefile("${path.module}/values.yaml.tftpl", { prefix = var.prefix })
  }

  provisioner "local-exec" {
    command     = "${path.module}/scripts/package.sh ${local.chart}"
    environment = { VALUES = self.triggers_replace.values }
  }
}
