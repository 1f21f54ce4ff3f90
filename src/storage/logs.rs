//! Live logs on any node. The node at work uploads its files as they grow, and a reader fetches what it lacks.
//!
//! A blob is `logs/RUN/PHASE/ATTEMPT/FILE/PAGE`. An attempt's files only grow, and readers follow the newest attempt.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use strum::IntoEnumIterator;
use tokio::sync::Mutex;

use super::{Shelf, Storage};
use crate::artifacts::{RunFiles, remove};
use crate::domain::run::RunId;
use crate::domain::stage::StageName;

/// The last page of a file is uploaded again each time that it grows.
const PAGE: u64 = 512 << 10;
const LISTING_TIME: Duration = Duration::from_secs(5);

/// The two may be written by different nodes.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Plan,
    Apply,
}

impl Phase {
    pub fn files(self, of: &RunFiles) -> Vec<PathBuf> {
        match self {
            Self::Plan => StageName::iter().filter(|it| *it != StageName::Apply).map(|it| of.log(it)).collect(),
            Self::Apply => vec![of.log(StageName::Apply), of.progress()],
        }
    }
}

/// Uploads one attempt's files.
pub struct Shipper {
    storage: Storage,
    prefix: Path,
    files: Mutex<Vec<Source>>,
}

struct Source {
    path: PathBuf,
    /// Kept open, so that it can still be shipped once it has been removed.
    file: Option<File>,
    shipped: u64,
}

impl Shipper {
    pub async fn ship(&self) -> Result<()> {
        let mut sources = self.files.lock().await;
        for source in sources.iter_mut().filter(|source| source.file.is_none()) {
            source.file = File::open(&source.path).ok();
        }
        for Source { path, file, shipped } in sources.iter_mut() {
            let Some(file) = file else { continue };
            let length = file.metadata()?.len();
            while *shipped < length {
                let (page, start) = (*shipped / PAGE, *shipped / PAGE * PAGE);
                let mut bytes = vec![0; PAGE.min(length - start) as usize];
                file.read_exact_at(&mut bytes, start)?;
                let (blob, end) = (format!("{}/{}/{page}", self.prefix, name_of(path)), start + bytes.len() as u64);
                self.storage.blobs.put(&blob.into(), bytes.into()).await?;
                *shipped = end;
            }
        }
        Ok(())
    }

    /// From now on, files that appear belong to a later attempt.
    pub async fn close(&self) {
        self.files.lock().await.retain_mut(|source| {
            source.file = source.file.take().or_else(|| File::open(&source.path).ok());
            source.file.is_some()
        });
    }
}

fn name_of(file: &std::path::Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into()
}

impl Storage {
    pub fn shipper(&self, run: RunId, phase: Phase, attempt: i64, files: &RunFiles) -> Shipper {
        let files = phase.files(files).into_iter().map(|path| Source { path, file: None, shipped: 0 }).collect();
        let prefix = format!("{}/{phase}/{attempt}", Shelf::Logs.of(run)).into();
        Shipper { storage: self.clone(), prefix, files: Mutex::new(files) }
    }

    /// Brings the logs in `copy` up to date.
    pub async fn fetch_logs(&self, run: RunId, copy: &RunFiles) -> Result<()> {
        let _turn = self.fetching[run.0 as usize % self.fetching.len()].lock().await;
        let prefix = Shelf::Logs.of(run);
        let listed = tokio::time::timeout(LISTING_TIME, self.blobs.list(Some(&prefix)).try_collect::<Vec<_>>()).await;
        let listed = listed.context("storage does not answer")??;
        let sizes: BTreeMap<_, _> = listed.into_iter().map(|ObjectMeta { location, size, .. }| (location, size)).collect();
        fs::create_dir_all(copy.logs())?;
        for phase in [Phase::Plan, Phase::Apply] {
            let start = format!("{prefix}/{phase}/");
            let attempt = |blob: &Path| blob.as_ref().strip_prefix(&start)?.split('/').next()?.parse::<i64>().ok();
            let newest = sizes.keys().filter_map(attempt).max().unwrap_or_default().to_string();
            let mark = copy.logs().join(format!("{phase}.attempt"));
            if fs::read_to_string(&mark).ok().as_ref() != Some(&newest) {
                phase.files(copy).iter().try_for_each(|file| remove(file))?;
                fs::write(mark, &newest)?;
            }
            for file in phase.files(copy) {
                self.extend(&file, &format!("{start}{newest}/{}", name_of(&file)), &sizes).await?;
            }
        }
        Ok(())
    }

    async fn extend(&self, file: &std::path::Path, pages: &str, sizes: &BTreeMap<Path, u64>) -> Result<()> {
        loop {
            let length = file.metadata().map_or(0, |file| file.len());
            let page = Path::from(format!("{pages}/{}", length / PAGE));
            let Some(size) = sizes.get(&page).filter(|size| **size > length % PAGE) else { return Ok(()) };
            let bytes = self.blobs.get_range(&page, length % PAGE..*size).await?;
            File::options().create(true).append(true).open(file)?.write_all(&bytes)?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::artifacts::DataDir;
    use crate::artifacts::log::StageLog;

    #[tokio::test]
    async fn a_reader_follows_a_log_across_pages_and_on_to_a_newer_attempt() {
        let (storage, dir, run) = (crate::storage::in_memory(b"key"), tempfile::tempdir().unwrap(), RunId(1));
        let data = DataDir::open(dir.path()).unwrap();
        let (files, copy) = (data.files(run), data.fetched(run));
        let fetched = async || {
            storage.fetch_logs(run, &copy).await.unwrap();
            fs::read_to_string(copy.log(StageName::Plan)).unwrap()
        };
        let (old, log) = (storage.shipper(run, Phase::Plan, 9, &files), StageLog::create(&files, StageName::Plan).unwrap());
        for length in [10, PAGE as usize - 12, 5, 2 * PAGE as usize] {
            log.line(&"x".repeat(length)).unwrap();
            old.ship().await.unwrap();
            assert!(fetched().await == fs::read_to_string(files.log(StageName::Plan)).unwrap(), "after {length}");
        }

        files.expire().unwrap();
        StageLog::create(&files, StageName::Plan).unwrap().line("again").unwrap();
        storage.shipper(run, Phase::Plan, 10, &files).ship().await.unwrap();
        log.line("from a node that was taken for dead").unwrap();
        old.ship().await.unwrap();
        assert_eq!(fetched().await, "again\n");
    }
}
