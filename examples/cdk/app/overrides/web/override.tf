# Merged over what the app writes for the stack `web`.
resource "terraform_data" "site" {
  triggers_replace = "generation-1"
}
