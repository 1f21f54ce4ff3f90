//! Tells when files change.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use notify::{RecommendedWatcher, RecursiveMode};
use notify_debouncer_full::{DebounceEventResult, Debouncer, RecommendedCache, new_debouncer};

/// An editor's save is several events; they count as one.
const SETTLE: Duration = Duration::from_millis(100);

/// Watches until it is dropped.
pub struct Watch {
    _debouncer: Debouncer<RecommendedWatcher, RecommendedCache>,
}

impl Watch {
    /// Calls `changed` after a change to something directly in `dir` that `matters`.
    pub fn dir(
        dir: &Path,
        matters: impl Fn(&Path) -> bool + Send + 'static,
        changed: impl Fn() + Send + 'static,
    ) -> Result<Self> {
        Self::new(dir, RecursiveMode::NonRecursive, matters, changed)
    }

    /// The same, at any depth.
    pub fn tree(
        dir: &Path,
        matters: impl Fn(&Path) -> bool + Send + 'static,
        changed: impl Fn() + Send + 'static,
    ) -> Result<Self> {
        Self::new(dir, RecursiveMode::Recursive, matters, changed)
    }

    fn new(
        dir: &Path,
        mode: RecursiveMode,
        matters: impl Fn(&Path) -> bool + Send + 'static,
        changed: impl Fn() + Send + 'static,
    ) -> Result<Self> {
        let mut debouncer = new_debouncer(SETTLE, None, move |events: DebounceEventResult| {
            // After an error, events may have been lost.
            if events.map_or(true, |events| {
                events
                    .iter()
                    .filter(|event| !event.kind.is_access())
                    .flat_map(|event| &event.paths)
                    .any(|path| matters(path))
            }) {
                changed();
            }
        })?;
        debouncer.watch(dir, mode).with_context(|| format!("cannot watch {}", dir.display()))?;
        Ok(Self { _debouncer: debouncer })
    }
}
