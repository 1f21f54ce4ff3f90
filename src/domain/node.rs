//! A node of a fleet, as the others see it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Names a data directory, since that is where a node's applies can be followed. It outlasts a restart.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeId(pub String);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    pub name: String,
    pub host: String,
    pub web: bool,
    /// Those that it plans and applies.
    pub environments: Vec<String>,
    pub lease: Duration,
    /// Each with the repository that it is about, if any.
    pub problems: Vec<(Option<String>, String)>,
}

/// Where a run was last planned or applied.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Placement {
    pub node: NodeId,
    pub name: String,
    pub host: String,
    /// The node fell silent during the apply, and has not said since how that ended.
    pub is_lost: bool,
}

impl Node {
    pub fn placement(&self) -> Placement {
        Placement { node: self.id.clone(), name: self.name.clone(), host: self.host.clone(), is_lost: false }
    }
}
