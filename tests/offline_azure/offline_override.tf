# For the offline Azure alone, which has no resource providers to register and no queue or file endpoints.
provider "azurerm" {
  resource_provider_registrations = "none"

  features {
    storage {
      data_plane_available = false
    }
  }
}
