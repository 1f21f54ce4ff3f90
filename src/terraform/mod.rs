//! Terraform and OpenTofu.

pub mod show;
pub mod stream;
