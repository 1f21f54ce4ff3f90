# There is no backend block: plangate adds one for each environment.
terraform {
  required_version = ">= 1.6"

  required_providers {
    azurerm = {
      source  = "hashicorp/azurerm"
      version = "~> 4.9"
    }
  }
}

# The subscription and the credentials come from the ARM_* environment variables.
provider "azurerm" {
  features {}
}
