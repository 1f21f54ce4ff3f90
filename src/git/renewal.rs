//! libgit2 never removes an object, so a mirror is kept small by making it again.

use std::fs::{self, File};
use std::path::Path;

use anyhow::Result;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::Mirror;
use crate::artifacts::remove;

impl Mirror {
    /// Runs `fetch` on the mirror at `path`; or, `afresh`, on an empty one that takes its place if that succeeds.
    pub fn update(path: &Path, afresh: bool, fetch: impl FnOnce(&Self) -> Result<()>) -> Result<Self> {
        let _turn = Self::take_turn(path)?;
        let spare = path.with_added_extension("new");
        remove(&spare)?;
        fetch(&Self::open(if afresh { &spare } else { path })?)?;
        if afresh {
            // Not every file system can exchange two names in one step.
            if renameat_with(CWD, &spare, CWD, path, RenameFlags::EXCHANGE).is_err() {
                remove(path)?;
                fs::rename(&spare, path)?;
            }
            remove(&spare)?;
        }
        Self::open(path)
    }

    /// One fetch at a time, for as long as the file stays open.
    pub(super) fn take_turn(path: &Path) -> Result<File> {
        path.parent().map(fs::create_dir_all).transpose()?;
        let turn = File::create(path.with_extension("lock"))?;
        turn.lock()?;
        Ok(turn)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fetch_past_the_limit_is_refused_and_the_old_mirror_stays() {
        let dir = tempfile::tempdir().unwrap();
        let (url, path) = (dir.path().join("remote").display().to_string(), dir.path().join("mirror.git"));
        let remote = git2::Repository::init_bare(&url).unwrap();
        let tree = remote.find_tree(remote.treebuilder(None).unwrap().write().unwrap()).unwrap();
        let author = git2::Signature::now("Author", "author@example.org").unwrap();
        remote.commit(Some("refs/heads/main"), &author, &author, "Begin", &tree, &[]).unwrap();

        Mirror::update(&path, false, |mirror| mirror.fetch(&url, &[], None)).unwrap();
        let refusal = Mirror::update(&path, true, |mirror| mirror.fetch_at_most(20, &url, &[], None)).err().unwrap();
        assert!(refusal.to_string().contains("larger than the limit"), "{refusal}");
        assert!(Mirror::open(&path).unwrap().branch("main").is_some());
    }
}
