//! `plangate serve`

use std::path::PathBuf;

use super::logging::LogFormat;
use crate::config::Settings;
use crate::daemon::{Daemon, reload};

#[derive(clap::Args)]
pub struct Args {
    /// The server's settings; reloaded when the file changes
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// With json, every line of output is one object
    #[arg(long, value_name = "FORMAT", env = "PLANGATE_LOG_FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let daemon = Daemon::new(Settings::load(&args.config)?).await?;
    let _watch = reload::watch(daemon.app.clone(), &args.config)?;
    match args.log_format {
        LogFormat::Text => println!("listening on http://{}", daemon.app.address),
        LogFormat::Json => tracing::info!("listening on http://{}", daemon.app.address),
    }
    daemon.run().await
}
