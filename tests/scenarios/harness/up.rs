//! A running `plangate up`, with the prefix `mine`, on the first repository's clone.

use std::path::Path;

use super::client::path_of;
use super::daemon::plangate;
use super::{Client, Commit, Daemon, Files, Repo, Setup, tool};

pub struct Up {
    _daemon: Daemon,
    pub link: String,
    pub api: Client,
    pub setup: Setup,
}

impl Up {
    pub async fn start(setup: Setup, first_commit: Files) -> Self {
        setup.repos[0].commit(first_commit);
        let mut daemon = Self::spawn(&setup, &setup.repos[0].clone);
        let link = daemon.prints(r"(http://127\.0\.0\.1:\d+/login\?code=\S+)").await;
        let token = daemon.prints(r"PLANGATE_TOKEN=(\S+)").await;
        let api = Client::anonymous(link.strip_suffix(path_of(&link)).unwrap()).with_token(&token);
        Self { _daemon: daemon, link, api, setup }
    }

    pub fn spawn(setup: &Setup, dir: &Path) -> Daemon {
        let mut up = plangate(&setup.scratch);
        up.arg("up").arg(dir).args(["--prefix", "mine", "--listen", "127.0.0.1:0"]).envs(setup.terraform_env());
        up.arg("--data-dir").arg(setup.scratch.join("data")).arg("--binary").arg(tool("terraform"));
        Daemon::spawn(&mut up, &setup.scratch)
    }

    pub fn repo(&self) -> &Repo {
        &self.setup.repos[0]
    }

    /// The current commit, under the name that `up` gives the repository.
    pub fn head(&self) -> Commit {
        Commit { repo: "local/repository".into(), ..self.repo().head() }
    }
}
