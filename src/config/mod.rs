//! Settings: the server's and a repository's.

pub mod layout;
