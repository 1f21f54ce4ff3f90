//! The command line, one file a subcommand.

mod check;

/// Runs the `plangate` command with this process's arguments.
pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::SUCCESS
}
