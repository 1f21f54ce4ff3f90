//! Finds the program to run.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::process::Command;

use crate::config::TerraformSettings;
use crate::domain::stack::Flavor;

pub struct Binary {
    pub path: PathBuf,
    pub flavor: Flavor,
    /// As the program says it, such as `OpenTofu v1.11.5`.
    pub version: String,
}

impl Binary {
    pub async fn find(settings: &TerraformSettings) -> Result<Self> {
        let path = locate(settings)?;
        let version = version(&path, settings)
            .await
            .with_context(|| format!("cannot run {} (terraform.binary)", path.display()))?;
        let flavor = match version.split(' ').next() {
            Some("Terraform") => Flavor::Terraform,
            Some("OpenTofu") => Flavor::OpenTofu,
            _ => bail!("{} is neither Terraform nor OpenTofu; correct terraform.binary", path.display()),
        };
        Ok(Self { path, flavor, version })
    }

    /// Tells one set of programs from another without starting any, and alike on every node: by their sizes.
    pub fn identities(settings: &TerraformSettings) -> Vec<u64> {
        locate(settings).iter().filter_map(|path| Some(path.metadata().ok()?.len())).collect()
    }

    /// By its file's name, for when no process may be started.
    pub fn presumed_flavor(settings: &TerraformSettings) -> Flavor {
        let is_tofu =
            locate(settings).is_ok_and(|path| path.file_name().is_some_and(|it| it.to_string_lossy().contains("tofu")));
        if is_tofu { Flavor::OpenTofu } else { Flavor::Terraform }
    }
}

fn locate(settings: &TerraformSettings) -> Result<PathBuf> {
    match &settings.binary {
        Some(binary) => which::which(binary)
            .ok()
            .with_context(|| format!("{} was not found; install it, or correct terraform.binary", binary.display())),
        None => which::which("terraform")
            .or_else(|_| which::which("tofu"))
            .ok()
            .context("neither terraform nor tofu was found on PATH; install one, or set terraform.binary to its path"),
    }
}

async fn version(path: &Path, settings: &TerraformSettings) -> Result<String> {
    let mut command = Command::new(path);
    command.arg("version").current_dir("/").kill_on_drop(true).env_clear();
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path))).envs(settings.env.exposed());
    let output =
        tokio::time::timeout(Duration::from_secs(60), command.env("CHECKPOINT_DISABLE", "1").output()).await??;
    Ok(String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().into())
}
