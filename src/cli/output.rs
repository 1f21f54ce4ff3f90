//! Printing what a server sent. None of it can command the terminal.

use std::io::{self, Write};

use anyhow::Result;

use crate::mask::printable;

/// The reader has seen enough, as `head` does. That ends a command, but is no failure.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct Closed;

pub fn text(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(printable(text).as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        written => Ok(written?),
    }
}

/// One line. What could command a terminal is escaped instead of removed, so a program reads the true value.
pub fn json(value: &serde_json::Value) -> Result<()> {
    let mut line = String::new();
    for c in value.to_string().chars() {
        if matches!(c, ' '..='~') || !printable(c.encode_utf8(&mut [0; 4])).is_empty() {
            line.push(c);
        } else {
            line += &format!("\\u{:04x}", u32::from(c));
        }
    }
    text(&(line + "\n"))
}

/// For the person, on the standard error.
pub fn aside(text: &str) {
    _ = io::stderr().write_all(printable(text).as_bytes());
}

/// Rows as lines, with the columns lined up. A cell cannot begin a line of its own.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> =
        rows.into_iter().map(|row| row.map(|cell| printable(&cell).replace(['\n', '\t'], " "))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let padded = row.iter().zip(widths).take(N - 1).map(|(cell, width)| format!("{cell:width$}  "));
        (padded.collect::<String>() + &row[N - 1]).trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
