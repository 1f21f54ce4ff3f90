//! The daemons of a campaign. They share their settings, and so their database.

use crate::harness::*;

pub struct Fleet {
    nodes: Vec<Node>,
    approver_token: String,
    admin_token: String,
}

struct Node {
    daemon: Daemon,
    client: Client,
}

impl Node {
    async fn start(setup: &Setup) -> Self {
        let mut daemon = setup.spawn();
        Self { client: Client::anonymous(&daemon.prints(LISTENING).await), daemon }
    }
}

impl Fleet {
    pub async fn start(setup: &Setup, size: usize) -> Self {
        let mut nodes = Vec::new();
        for _ in 0..size {
            nodes.push(Node::start(setup).await);
        }
        let [approver_token, admin_token] = ["alice", "admin"].map(|user| setup.token_command("create", user));
        Self { nodes, approver_token, admin_token }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn as_approver(&self, node: usize) -> Client {
        self.nodes[node].client.clone().with_token(&self.approver_token)
    }

    pub fn as_admin(&self, node: usize) -> Client {
        self.nodes[node].client.clone().with_token(&self.admin_token)
    }

    pub fn daemon(&mut self, node: usize) -> &mut Daemon {
        &mut self.nodes[node].daemon
    }

    /// `kill -9` if it still runs, then a new daemon in its place.
    pub async fn restart(&mut self, node: usize, setup: &Setup) {
        self.daemon(node).kill();
        self.nodes[node] = Node::start(setup).await;
    }
}
