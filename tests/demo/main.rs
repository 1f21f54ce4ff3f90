//! `make demo`: `plangate up` on a scratch copy of the example, against the offline Azure.

#[path = "../offline_azure/mod.rs"]
mod offline_azure;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use git2::{IndexAddOption, Repository, RepositoryInitOptions};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

use offline_azure::OfflineAzure;

const PREFIX: &str = "demo";
const DAEMON_LOG: &str = "plangate.log";
const STOP_PATIENCE: Duration = Duration::from_secs(60);

#[tokio::main]
async fn main() -> Result<()> {
    // Caught from the start, so that the scratch folders are always removed.
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;

    println!("Starting the offline Azure...");
    let accounts = offline_azure::example_accounts(PREFIX);
    let azure = OfflineAzure::start(&accounts.iter().map(String::as_str).collect::<Vec<_>>()).await?;
    let scratch = tempfile::Builder::new().prefix("plangate-demo-").tempdir()?;
    let repository = scratch.path().join("infra");
    commit_example(&repository)?;

    let mut daemon = start_daemon(scratch.path(), &repository, &azure)?;
    tokio::select! {
        result = guide(&mut daemon, scratch.path(), &repository, &azure) => result?,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
    }
    stop(daemon).await
}

fn commit_example(dir: &Path) -> Result<()> {
    let repository = Repository::init_opts(dir, RepositoryInitOptions::new().initial_head("main"))?;
    // So that `git commit` works here for someone who has not set up git.
    let mut config = repository.config()?;
    config.set_str("user.name", "plangate demo")?;
    config.set_str("user.email", "demo@example.org")?;

    offline_azure::copy_example(dir);
    let mut index = repository.index()?;
    // Forced, since many people's global ignore rules cover `*_override.tf`.
    index.add_all(["*"], IndexAddOption::FORCE, None)?;
    index.write()?;
    let (tree, author) = (repository.find_tree(index.write_tree()?)?, repository.signature()?);
    repository.commit(Some("HEAD"), &author, &author, "Add the example plans", &tree, &[])?;
    Ok(())
}

/// With none of the user's variables or files, so that no real Azure credential is in reach.
fn start_daemon(scratch: &Path, repository: &Path, azure: &OfflineAzure) -> Result<Child> {
    let home = scratch.join("home");
    fs::create_dir(&home)?;
    Command::new(plangate_binary()?)
        .arg("up")
        .arg(repository)
        .args(["--prefix", PREFIX, "--listen", "127.0.0.1:0", "--data-dir"])
        .arg(scratch.join("data"))
        .env_clear()
        .env("PATH", offline_azure::path_with_tools())
        .env("HOME", home)
        .envs(azure.env())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(fs::File::create(scratch.join(DAEMON_LOG))?)
        // Ctrl-C reaches it through `stop` alone: a second signal would tell it to hurry.
        .process_group(0)
        .kill_on_drop(true)
        .spawn()
        .context("cannot start plangate: run `make demo`, which builds it")
}

/// Cargo puts examples in a folder beside the binaries.
fn plangate_binary() -> Result<PathBuf> {
    Ok(env::current_exe()?.parent().context("the demo is in no folder")?.with_file_name("plangate"))
}

/// Prints the link, then each change in Azure. Returns only if the daemon ends.
async fn guide(daemon: &mut Child, scratch: &Path, repository: &Path, azure: &OfflineAzure) -> Result<()> {
    let log = scratch.join(DAEMON_LOG);
    let mut output = BufReader::new(daemon.stdout.as_mut().context("plangate's output is not piped")?).lines();
    let mut tick = tokio::time::interval(Duration::from_secs(1));
    let mut known = BTreeSet::new();
    loop {
        tokio::select! {
            line = output.next_line() => {
                let Some(line) = line? else { break };
                if let Some(link) = line.split_whitespace().find(|word| word.contains("/login?code=")) {
                    let (repository, log) = (repository.display(), log.display());
                    println!(include_str!("welcome.txt"), link = link, repository = repository, log = log);
                }
            }
            _ = tick.tick() => {
                let now = BTreeSet::from_iter(azure.resource_ids());
                now.difference(&known).for_each(|id| println!("Azure: created {}", below_subscription(id)));
                known.difference(&now).for_each(|id| println!("Azure: deleted {}", below_subscription(id)));
                known = now;
            }
        }
    }
    bail!("plangate ended ({}):\n{}", daemon.wait().await?, fs::read_to_string(log)?)
}

fn below_subscription(id: &str) -> &str {
    id.splitn(4, '/').last().unwrap_or(id)
}

async fn stop(mut daemon: Child) -> Result<()> {
    let pid = daemon.id().and_then(|id| Pid::from_raw(id.cast_signed())).context("plangate has already ended")?;
    kill_process(pid, Signal::INT)?;
    let stopped = tokio::time::timeout(STOP_PATIENCE, daemon.wait()).await;
    ensure!(stopped.is_ok(), "plangate did not stop in time, and was killed");
    println!("\nStopped. The scratch repository and the offline Azure are gone.");
    Ok(())
}
