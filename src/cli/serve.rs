//! `plangate serve`

use std::path::PathBuf;

use crate::config::Settings;
use crate::daemon::{Daemon, reload};

#[derive(clap::Args)]
pub struct Args {
    /// The server's settings; reloaded when the file changes
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let daemon = Daemon::new(Settings::load(&args.config)?).await?;
    let _watch = reload::watch(daemon.app.clone(), &args.config)?;
    println!("listening on http://{}", daemon.app.address);
    daemon.run().await
}
