//! plangate delivers a git repository of Terraform plans: check, plan, approve, apply.
//!
//! The product is the binary; its commands, settings and routes are the public surface.

mod azure;
mod cli;
mod config;
mod domain;
mod hcl;
mod mask;
mod names;
mod terraform;

pub use cli::main;
