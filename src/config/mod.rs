//! Settings: the server's and a repository's.

pub mod baseline;
pub mod layout;
mod load;
pub mod notify;
mod secret;
mod server;
mod state;

pub use secret::{Secret, Variables};
pub use server::{Environment, GitHubSettings, Repo, Settings, TerraformSettings};
pub use state::StateSetting;
