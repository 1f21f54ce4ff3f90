//! Use cases, and who may do them.

pub mod access;
mod app;
pub mod bindings;
pub mod decisions;
pub mod lifecycle;
pub mod login;
pub mod review;
pub mod revisions;
pub mod runs;

pub use app::App;

use crate::domain::transition::Refusal;

/// Why a use case did not happen. All but the last are for the person who asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Internal(#[from] anyhow::Error),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Conflict(refusal.to_string())
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
