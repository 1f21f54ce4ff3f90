//! `plangate check`: the prefix rule, from source alone.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::config::layout::{self, Layout};
use crate::domain::names::{Finding, Report};
use crate::domain::stack::{Flavor, Stack};
use crate::names;

#[derive(clap::Args)]
pub struct Args {
    /// A repository's root, or one stack's directory
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// How to print the findings
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// An environment's prefix, to judge and show names as they would be there
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    prefix: Option<String>,
    /// Read .tofu files too, as OpenTofu does
    #[arg(long)]
    opentofu: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let dir = args.dir.canonicalize().with_context(|| format!("cannot open {}", args.dir.display()))?;
    ensure!(dir.is_dir(), "{} is not a directory; name the one that holds it", args.dir.display());
    // Modules and settings may be above `dir`, so the repository is what gets read.
    let root = dir.ancestors().find(|dir| is_repository(dir)).unwrap_or(&dir);
    let inside = dir.strip_prefix(root)?;
    let settings = Layout::read(root)?.names;
    let flavor = if args.opentofu { Flavor::OpenTofu } else { Flavor::Terraform };

    let (mut files, mut findings) = (Vec::new(), Vec::new());
    for Stack { name, dir } in Layout::read(&dir)?.stacks {
        let stack = Stack { name, dir: inside.join(dir).to_string_lossy().into() };
        let request =
            names::Request { root, stack: &stack, flavor, prefix: args.prefix.as_deref(), settings: &settings };
        let report = names::check(&request)?;
        files.extend(report.files.into_iter().map(|verdict| verdict.file));
        findings.extend(report.findings);
    }
    ensure!(
        !files.is_empty(),
        "found no Terraform files in {}; name a stack's directory, list the stacks in {}, or pass --opentofu for .tofu files",
        args.dir.display(),
        layout::FILE_NAME
    );

    let report = Report::new(files, findings);
    let output = match args.format {
        Format::Text => names::render_text_from(root, &report, |file| seen_from(inside, file)),
        Format::Json => {
            let moved = |finding: &Finding| Finding { file: seen_from(inside, &finding.file), ..finding.clone() };
            let findings: Vec<_> = report.findings.iter().map(moved).collect();
            format!("{:#}\n", serde_json::json!({ "findings": findings }))
        }
    };
    std::io::stdout().write_all(output.as_bytes())?;
    Ok(if report.error_count() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn is_repository(dir: &Path) -> bool {
    dir.join(layout::FILE_NAME).exists() || dir.join(".git").exists()
}

/// The way from `dir` to `file`, both relative to the repository's root.
fn seen_from(dir: &Path, file: &str) -> String {
    let below =
        |(levels, ancestor)| Some("../".repeat(levels) + Path::new(file).strip_prefix(ancestor).ok()?.to_str()?);
    dir.ancestors().enumerate().find_map(below).unwrap_or_else(|| file.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_named_from_the_directory_checked() {
        assert_eq!(seen_from(Path::new(""), "plans/a.tf"), "plans/a.tf");
        assert_eq!(seen_from(Path::new("plans"), "plans/a.tf"), "a.tf");
        assert_eq!(seen_from(Path::new("stacks/app"), "modules/m/a.tf"), "../../modules/m/a.tf");
    }
}
