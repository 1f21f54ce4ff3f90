variable "prefix" {
  type = string
}

variable "subnet" {
  type = string
}

variable "join_token" {
  type = string
}

module "service" {
  source     = "../../../modules/service"
  name       = "${var.prefix}-jobs"
  subnet     = var.subnet
  join_token = var.join_token
}
