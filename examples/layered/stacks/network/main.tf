variable "prefix" {
  type = string
}

variable "address_space" {
  type = string
}

resource "terraform_data" "subnet" {
  input = "${var.prefix}-${cidrsubnet(var.address_space, 8, 0)}"
}

output "subnet" {
  value = terraform_data.subnet.output
}

output "join_token" {
  value     = "join-${sha1(var.prefix)}"
  sensitive = true
}
