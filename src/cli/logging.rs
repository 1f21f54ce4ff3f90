//! The daemon's log, on the standard error.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Logs at `level`, unless `PLANGATE_LOG` says otherwise.
pub fn start(level: &str, format: LogFormat) {
    let filter = EnvFilter::try_from_env("PLANGATE_LOG").unwrap_or_else(|_| format!("error,plangate={level}").into());
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    match format {
        LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}
