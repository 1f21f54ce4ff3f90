//! The random values that a data directory is given once.

use std::fs;
use std::io::Write;

use anyhow::Result;
use tempfile::NamedTempFile;

use super::{DataDir, Key};
use crate::domain::node::NodeId;

const KEY_FILE: &str = "fingerprint.key";

impl DataDir {
    /// A secret of this installation's own, made when it is first needed. It is kept apart from the database.
    pub fn key(&self) -> Result<Key> {
        Ok(Key::new(&self.key_bytes()?))
    }

    pub fn key_bytes(&self) -> Result<Vec<u8>> {
        self.random(KEY_FILE)
    }

    /// The nodes of a fleet are one installation.
    pub fn adopt_key(&self, bytes: &[u8]) -> Result<()> {
        self.written(bytes)?.persist(self.0.join(KEY_FILE))?;
        Ok(())
    }

    pub fn node_id(&self) -> Result<NodeId> {
        Ok(NodeId(hex::encode(self.random("node.id")?)))
    }

    fn random(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.0.join(name);
        if !path.exists() {
            let mut bytes = [0; 32];
            getrandom::fill(&mut bytes)?;
            // Another run may have been quicker.
            self.written(&bytes)?.persist_noclobber(&path).ok();
        }
        Ok(fs::read(path)?)
    }

    fn written(&self, bytes: &[u8]) -> Result<NamedTempFile> {
        let mut file = NamedTempFile::new_in(&self.0)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        Ok(file)
    }
}
