# The environment's public DNS zone.

resource "azurerm_resource_group" "dns" {
  name     = "${var.prefix}-dns"
  location = var.location
  tags     = local.tags
}

resource "azurerm_dns_zone" "main" {
  name                = "${var.prefix}.${var.domain}"
  resource_group_name = azurerm_resource_group.dns.name
  tags                = local.tags
}

output "name_servers" {
  description = "Delegate the zone to these, in the parent domain."
  value       = azurerm_dns_zone.main.name_servers
}

variable "domain" {
  description = "The domain under which each environment gets a DNS zone of its own."
  type        = string
  default     = "example.org"
}
