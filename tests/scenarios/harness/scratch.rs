//! A temporary directory that takes its processes with it.

use std::fs;
use std::iter::successors;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub struct Scratch(TempDir);

impl Scratch {
    pub fn create() -> Self {
        Self(TempDir::with_prefix("plangate-").unwrap())
    }

    pub fn join(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn write(&self, path: &str, text: &str) -> PathBuf {
        let path = self.join(path);
        write_file(&path, text);
        path
    }

    /// The variable that marks a process as started by this test. Terraform's supervisor leaves its parent's
    /// session and outlives it on purpose, so nothing else would find it.
    pub fn mark(&self) -> (&'static str, &str) {
        ("PLANGATE_SCENARIO", self.0.path().to_str().unwrap())
    }

    /// Kills the marked processes and their descendants.
    pub fn kill_processes(&self) {
        loop {
            let processes = self.processes();
            if processes.is_empty() {
                return;
            }
            // Stopped first, so that none of them sees another die and records it.
            for signal in [Signal::STOP, Signal::KILL] {
                for &pid in &processes {
                    kill_process(pid, signal).ok();
                }
            }
        }
    }

    /// The marked processes and their descendants that still run, each with its command line.
    pub fn commands(&self) -> Vec<(Pid, String)> {
        let command =
            |pid: Pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default().replace('\0', " ");
        self.processes().into_iter().map(|pid| (pid, command(pid))).filter(|(_, command)| !command.is_empty()).collect()
    }

    fn processes(&self) -> Vec<Pid> {
        let (name, value) = self.mark();
        let mark = format!("{name}={value}\0");
        let read = |pid: i32, file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
        let parent = |&pid: &i32| read(pid, "stat").rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok();
        let all = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        all.filter(|&pid| successors(Some(pid), parent).any(|ancestor| read(ancestor, "environ").contains(&mark)))
            .filter_map(Pid::from_raw)
            .collect()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.kill_processes();
    }
}

pub fn write_file(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}
