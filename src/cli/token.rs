//! `plangate token`. It writes to the database itself, so it works whether or not the daemon runs.

use std::path::PathBuf;

use anyhow::Result;

use crate::artifacts::DataDir;
use crate::config::Settings;
use crate::domain::identity::Identity;
use crate::service::{App, login};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new token for the API
    Create(Args),
    /// Print a link that logs a browser in, once, within an hour
    Link(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// The server's settings
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Whose it is, as `admins`, `approvers` or `viewers` names them
    #[arg(long, value_name = "NAME")]
    user: String,
}

pub async fn run(command: Command) -> Result<()> {
    let (Command::Create(args) | Command::Link(args)) = &command;
    let settings = Settings::load_for_store(&args.config)?;
    let store = App::open_store(&settings, &DataDir::open(&settings.data_dir)?).await?;
    let who = Identity::new(&args.user);
    match command {
        Command::Create(_) => println!("{}", login::create_token(&store, &who).await?),
        Command::Link(_) => println!("{}{}", settings.url_or(settings.listen), login::create_link(&store, &who).await?),
    }
    Ok(())
}
