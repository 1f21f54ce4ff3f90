//! A report for people, for GitHub Actions and for code scanners.

mod github;
mod sarif;
mod text;

pub use github::github;
pub use sarif::sarif;
pub use text::{Text, counted};
