//! A real repository: a bare remote, and the clone in which its users work.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Files;

#[derive(Debug, Clone, PartialEq)]
pub struct Commit {
    pub repo: String,
    pub sha: String,
}

pub struct Repo {
    pub name: String,
    pub remote: PathBuf,
    pub clone: PathBuf,
}

impl Repo {
    pub fn create(parent: &Path, name: &str) -> Self {
        let dir = parent.join(name);
        fs::create_dir_all(&dir).unwrap();
        let repo = Self { name: name.into(), remote: dir.join("remote.git"), clone: dir.join("clone") };
        git(&dir, &["init", "--bare", "--initial-branch=main", "remote.git"]);
        git(&dir, &["init", "--initial-branch=main", "clone"]);
        repo.git(&["remote", "add", "origin", repo.remote.to_str().unwrap()]);
        repo
    }

    /// Commits the files, and whatever else changed in the clone, to the current branch.
    pub fn commit(&self, files: Files) -> Commit {
        files.write_to(&self.clone);
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message", "Change the plans"]);
        self.head()
    }

    /// Pushes a new commit to `main`. Nobody is told.
    pub fn push(&self, files: Files) -> Commit {
        let commit = self.commit(files);
        self.git(&["push", "origin", "main"]);
        commit
    }

    /// Starts a branch at the current `main`.
    pub fn branch(&self, name: &str) {
        self.git(&["branch", name, "main"]);
    }

    /// Commits to the branch, and makes that commit the remote's `refs`.
    pub fn push_branch(&self, branch: &str, files: Files, refs: &[String]) -> Commit {
        self.git(&["switch", branch]);
        let commit = self.commit(files);
        for name in refs {
            self.git(&["push", "--force", "origin", &format!("HEAD:{name}")]);
        }
        self.git(&["switch", "main"]);
        commit
    }

    pub fn head(&self) -> Commit {
        Commit { repo: self.name.clone(), sha: self.git(&["rev-parse", "HEAD"]) }
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        git(&self.clone, arguments)
    }
}

fn git(dir: &Path, arguments: &[&str]) -> String {
    let output = Command::new("git")
        .current_dir(dir)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .args(["-c", "user.name=Author", "-c", "user.email=author@example.org"])
        .args(arguments)
        .output()
        .expect("git must be on PATH");
    assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}
