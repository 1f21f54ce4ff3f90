//! Reloads the settings file when it changes. A bad edit is reported, and the old settings stay.

use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};

use crate::config::{Secret, Settings};
use crate::service::App;
use crate::watch::Watch;

/// Watches the file's directory: editors and Kubernetes replace a file, and a watch on it would go with the old one.
pub fn watch(app: Arc<App>, file: &Path) -> Result<Watch> {
    let file = std::path::absolute(file)?;
    let dir = file.parent().context("the settings file has no directory")?.to_owned();
    let runtime = tokio::runtime::Handle::current();
    let seen = Mutex::new(std::fs::read(&file).ok());
    let changed = move || {
        let content = std::fs::read(&file).ok();
        if seen.lock().is_ok_and(|mut seen| std::mem::replace(&mut *seen, content.clone()) == content) {
            return;
        }
        let _runtime = runtime.enter();
        let problem = reload(&app, &file).err().map(|error| format!("{error:#}; the old settings stay in use"));
        app.set_problem(None, "settings", problem);
    };
    Watch::dir(&dir, |_| true, changed)
}

fn reload(app: &App, file: &Path) -> Result<()> {
    let (old, new) = (app.settings(), Settings::load(file)?);
    let fixed = |of: &Settings| {
        let database = of.database.as_ref().map(Secret::expose).map(str::to_owned);
        (of.listen, of.data_dir.clone(), database, of.node.web, of.node.worker, of.storage.clone())
    };
    ensure!(
        fixed(&old) == fixed(&new),
        "a change to listen, data_dir, database, node.web, node.worker or [storage] needs a restart"
    );
    app.adopt(new)?;
    tracing::info!("settings reloaded");
    Ok(())
}
