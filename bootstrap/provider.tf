# There is no backend block: plangate applies this stack once with local state, then moves that state into the
# container that it made.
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
