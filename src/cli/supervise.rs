//! `plangate supervise`, which only the daemon runs.

use std::ffi::OsString;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    dir: PathBuf,
    program: PathBuf,
    args: Vec<OsString>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    crate::process::supervisor::supervise(&args.dir, &args.program, &args.args).await
}
