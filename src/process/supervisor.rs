//! The supervisor: runs one program, passes on requests to stop it, and records how it ended.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process, kill_process_group, setsid};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use super::{Exit, TICK};

/// What a shell reports for a program that it cannot run.
const CANNOT_RUN: i32 = 127;

pub async fn supervise(dir: &Path, program: &Path, args: &[OsString]) -> Result<()> {
    // A session of its own: Ctrl-C in the daemon's terminal, or its hang-up, does not reach the program.
    setsid()?;
    // A machine that shuts down signals the program too; the supervisor stays to record the result.
    let _outlast = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let exit = run(dir, program, args).await.unwrap_or_else(|error| {
        eprintln!("{error:#}");
        Exit::Code(CANNOT_RUN)
    });
    let mut record = tempfile::NamedTempFile::new_in(dir)?;
    record.write_all(&serde_json::to_vec(&exit)?)?;
    record.persist(dir.join("exit"))?.sync_all()?;
    Ok(())
}

async fn run(dir: &Path, program: &Path, args: &[OsString]) -> Result<Exit> {
    let child = Command::new(program).args(args).process_group(0).spawn();
    let mut child = child.with_context(|| format!("cannot run {}", program.display()))?;
    let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).context("the program has no process id")?;
    let mut interrupted = false;
    let status = loop {
        if let Ok(status) = tokio::time::timeout(TICK, child.wait()).await {
            break status?;
        }
        if !interrupted && dir.join("interrupt").exists() {
            interrupted = kill_process(pid, Signal::INT).is_ok();
        }
        if dir.join("kill").exists() {
            kill_process_group(pid, Signal::KILL).ok();
        }
    };
    // Providers and provisioners outlive a killed Terraform, and would go on changing things.
    kill_process_group(pid, Signal::KILL).ok();
    Ok(status.code().map(Exit::Code).or(status.signal().map(Exit::Signal)).unwrap_or(Exit::Lost))
}
