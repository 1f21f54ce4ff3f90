variable "prefix" {
  description = "Begins every identifier, so that two environments never claim the same Azure name. Set by plangate."
  type        = string

  # A storage account's name allows no other characters, and 24 of them in all.
  validation {
    condition     = can(regex("^[a-z][a-z0-9]{0,15}$", var.prefix))
    error_message = "The prefix must be 1 to 16 lower-case letters and digits, and begin with a letter."
  }
}

variable "location" {
  description = "The Azure region."
  type        = string
  default     = "eastus2"
}

locals {
  tags = {
    environment = var.prefix
    managed_by  = "plangate"
  }
}
