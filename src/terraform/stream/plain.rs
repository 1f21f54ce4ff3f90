//! Output that is not `-json`: commands that lack the flag, early failures and crashes.

use std::sync::LazyLock;

use regex::Regex;

use super::diagnostic::Diagnostic;

/// An error's detail stops growing at this many bytes. The log has the rest.
const MAX_DETAIL_LEN: usize = 4096;

static SOURCE_HEADING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\s+on (.+?) line ([0-9]+)(?:, in .*)?:$").expect("a valid pattern"));

/// `state push` and `state pull` give these no heading.
static STATE_FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("^Failed to (write|persist|refresh|refresh destination) state: ").expect("a valid pattern")
});

#[derive(Default, PartialEq)]
enum Skipping {
    #[default]
    Nothing,
    /// The source and values that a diagnostic quotes, up to an empty line.
    Snippet,
    /// The indented body of a JSON document.
    Document,
}

/// Follows one stream of text, to leave out what may hold unknown secrets and to pick up its errors.
#[derive(Default)]
pub struct PlainText {
    skipping: Skipping,
    error: Option<Diagnostic>,
}

impl PlainText {
    /// What to log for a masked line, and the error that it brings to an end.
    pub fn line(&mut self, line: &str) -> (String, Option<Diagnostic>) {
        if self.skipping == Skipping::Document {
            if line.is_empty() || line.starts_with([' ', '\t', '}']) {
                if line.starts_with('}') {
                    self.skipping = Skipping::Nothing;
                }
                return (String::new(), None);
            }
            self.skipping = Skipping::Nothing;
        }
        // Terraform prints the whole state when it can save it nowhere.
        if line.starts_with('{') {
            if line.trim_end() == "{" {
                self.skipping = Skipping::Document;
            }
            return ("[JSON left out: it may hold secrets]\n".to_owned(), None);
        }
        // With colour, a diagnostic comes in a frame.
        if line == "╷" || line == "╵" {
            self.skipping = Skipping::Nothing;
            return (String::new(), self.finish());
        }
        let text = line.strip_prefix("│ ").or(line.strip_prefix('│')).unwrap_or(line);
        if self.skipping == Skipping::Snippet {
            if !text.trim().is_empty() {
                return (String::new(), None);
            }
            self.skipping = Skipping::Nothing;
        }
        (format!("{text}\n"), self.follow(text))
    }

    /// The error that was still being read.
    pub fn finish(&mut self) -> Option<Diagnostic> {
        self.error.take().map(|error| Diagnostic { detail: error.detail.trim().to_owned(), ..error })
    }

    fn follow(&mut self, text: &str) -> Option<Diagnostic> {
        if let Some(summary) = text.strip_prefix("Error: ").or(STATE_FAILURE.is_match(text).then_some(text)) {
            let ended = self.finish();
            self.error = Some(Diagnostic { is_error: true, summary: summary.to_owned(), ..Diagnostic::default() });
            return ended;
        }
        if text.starts_with("Warning: ") {
            return self.finish();
        }
        if let Some(heading) = SOURCE_HEADING.captures(text) {
            self.skipping = Skipping::Snippet;
            if let Some(error) = &mut self.error {
                error.file = Some(heading[1].to_owned());
                error.line = heading[2].parse().ok();
            }
        } else if let Some(error) = self.error.as_mut().filter(|error| error.detail.len() < MAX_DETAIL_LEN) {
            error.detail.extend([text, "\n"]);
        }
        None
    }
}
