terraform {
  required_providers {
    azurerm = {
      source  = "hashicorp/azurerm"
      version = "~> 4.9"
    }
  }

  backend "azurerm" {
    storage_account_name = "prodtfstate"
    container_name       = "tfstate"
    key                  = "bench.tfstate"
  }
}

provider "azurerm" {
  resource_provider_registrations = "none"
  features {}
}

variable "prefix" {
  default = "prod"
}

resource "azurerm_resource_group" "main" {
  name     = "${var.prefix}-bench"
  location = "eastus2"
}

resource "azurerm_dns_zone" "zone" {
  count               = 19
  name                = "${var.prefix}-${count.index}.example.org"
  resource_group_name = azurerm_resource_group.main.name
  tags                = { round = count.index == 0 ? "ROUND" : "any" }
}
