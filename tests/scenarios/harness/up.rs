//! A running `plangate up`, with the prefix `mine`, on the first repository's clone.

use std::path::Path;

use super::client::path_of;
use super::daemon::plangate;
use super::{Client, Commit, Daemon, Files, Repo, Setup, tool};

pub struct Up {
    pub daemon: Daemon,
    pub link: String,
    pub api: Client,
    pub setup: Setup,
}

impl Up {
    pub async fn start(setup: Setup, first_commit: Files) -> Self {
        setup.repos[0].commit(first_commit);
        Self::resume(setup).await
    }

    pub async fn resume(setup: Setup) -> Self {
        let mut daemon = Self::spawn(&setup, &setup.repos[0].clone);
        let link = daemon.prints(r"(http://127\.0\.0\.1:\d+/login\?code=\S+)").await;
        let token = daemon.prints(r"PLANGATE_TOKEN=(\S+)").await;
        let api = Client::anonymous(link.strip_suffix(path_of(&link)).unwrap()).with_token(&token);
        Self { daemon, link, api, setup }
    }

    pub fn spawn(setup: &Setup, dir: &Path) -> Daemon {
        let mut up = plangate(&setup.scratch);
        up.arg("up").arg(dir).args(["--prefix", "mine", "--listen", "127.0.0.1:0"]).envs(setup.terraform_env());
        up.arg("--data-dir").arg(setup.scratch.join("data")).arg("--binary").arg(tool("terraform"));
        Daemon::spawn(&mut up, &setup.scratch)
    }

    /// Runs `plangate down` with these lines typed, and gives its exit code and all that it printed.
    pub async fn down(&self, arguments: &[&str], typed: &str) -> (Option<i32>, String) {
        let scratch = &self.setup.scratch;
        let mut down = tokio::process::Command::from(plangate(scratch));
        down.arg("down").arg(&self.repo().clone).args(["--prefix", "mine"]).envs(self.setup.terraform_env());
        down.arg("--data-dir").arg(scratch.join("data")).arg("--binary").arg(tool("terraform")).args(arguments);
        let keyboard = std::fs::File::open(scratch.write("typed", typed)).unwrap();
        let output = down.stdin(keyboard).output().await.unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    pub fn repo(&self) -> &Repo {
        &self.setup.repos[0]
    }

    /// The current commit, under the name that `up` gives the repository.
    pub fn head(&self) -> Commit {
        Commit { repo: "local/repository".into(), ..self.repo().head() }
    }
}
