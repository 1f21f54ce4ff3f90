//! What a node does because there are others.

pub mod claims;
pub mod files;
pub mod heartbeat;
pub mod lead;
pub mod strays;
