variable "name" {
  type = string
}

variable "subnet" {
  type = string
}

variable "join_token" {
  type = string
}

resource "terraform_data" "service" {
  input = { name = var.name, subnet = var.subnet, join_token = var.join_token }
}
