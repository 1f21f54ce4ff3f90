//! Turns a command's raw output into a log for people.

mod diagnostic;
mod lines;
mod message;
mod plain;
#[cfg(test)]
mod tests;

use crate::domain::changes::Progress;
use crate::mask::{Masker, printable};
pub use diagnostic::{Diagnostic, validation};
use lines::{Line, Lines, MAX_LINE_LEN};
use message::Message;
use plain::PlainText;

/// The errors kept for [`Renderer::errors`]. The log has them all.
const MAX_ERRORS: usize = 100;

/// Each call gives whole, masked lines. Where a stream's chunks end makes no difference to its text, so a log can be
/// made again from the raw output.
pub struct Renderer {
    log: Log,
    stdout: Source,
    stderr: Source,
}

impl Renderer {
    pub fn new(masker: Masker) -> Self {
        Self {
            log: Log { masker, errors: Vec::new(), progress: Vec::new() },
            stdout: Source::default(),
            stderr: Source::default(),
        }
    }

    pub fn stdout(&mut self, chunk: &[u8]) -> String {
        self.stdout.push(chunk, &mut self.log)
    }

    pub fn stderr(&mut self, chunk: &[u8]) -> String {
        self.stderr.push(chunk, &mut self.log)
    }

    /// Whatever was held back. Call it when the command has ended.
    pub fn finish(&mut self) -> String {
        self.stdout.finish(&mut self.log) + &self.stderr.finish(&mut self.log)
    }

    /// What has happened to resources since the last call.
    pub fn take_progress(&mut self) -> Vec<Progress> {
        std::mem::take(&mut self.log.progress)
    }

    /// The errors, without warnings. Complete after [`Self::finish`].
    pub fn errors(&self) -> &[Diagnostic] {
        &self.log.errors
    }
}

#[derive(Default)]
struct Source {
    lines: Lines,
    plain: PlainText,
}

impl Source {
    fn push(&mut self, chunk: &[u8], log: &mut Log) -> String {
        self.lines.push(chunk).iter().map(|line| log.render(line, &mut self.plain)).collect()
    }

    fn finish(&mut self, log: &mut Log) -> String {
        let text = self.lines.finish().map(|line| log.render(&line, &mut self.plain));
        log.record(self.plain.finish());
        text.unwrap_or_default()
    }
}

struct Log {
    masker: Masker,
    errors: Vec<Diagnostic>,
    progress: Vec<Progress>,
}

impl Log {
    fn render(&mut self, line: &Line, plain: &mut PlainText) -> String {
        let (mut text, error) = match Message::parse(&line.text).or_else(|| Message::parse_start(&line.text)) {
            Some(message) => {
                self.progress.extend(message.progress(&self.masker));
                message.render(&self.masker)
            }
            None => plain.line(&self.masked(line)),
        };
        self.record(error);
        if line.is_cut && !text.is_empty() {
            text += &format!("[line cut: it is longer than {} KiB]\n", MAX_LINE_LEN / 1024);
        }
        text
    }

    fn masked(&self, line: &Line) -> String {
        if !line.is_cut {
            return self.masker.mask_printable(&line.text);
        }
        // The cut may have gone through a secret, or a character of one. An unfinished stream holds that end back.
        let text = printable(line.text.trim_end_matches(char::REPLACEMENT_CHARACTER));
        String::from_utf8_lossy(&self.masker.stream().push(text.as_bytes())).into_owned()
    }

    fn record(&mut self, error: Option<Diagnostic>) {
        if self.errors.len() < MAX_ERRORS {
            self.errors.extend(error);
        }
    }
}
