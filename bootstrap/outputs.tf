# plangate reads these three after the first apply, to learn where state goes.

output "resource_group_name" {
  description = "The group that holds the state's storage account."
  value       = azurerm_resource_group.state.name
}

output "storage_account_name" {
  description = "The storage account that holds the state."
  value       = azurerm_storage_account.state.name
}

output "container_name" {
  description = "The private container that holds the state."
  value       = azurerm_storage_container.state.name
}
