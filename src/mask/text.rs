//! Makes text safe to print.

use std::sync::LazyLock;

use regex::Regex;

static UNPRINTABLE: LazyLock<Regex> = LazyLock::new(|| {
    let colour_or_cursor = r"\x1b\[[0-?]*[ -/]*[@-~]";
    let title_or_link = r"\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)";
    let control = r"[\p{Cc}\p{Bidi_Control}--\t\n]";
    Regex::new(&[colour_or_cursor, title_or_link, control].join("|")).expect("a valid pattern")
});

/// `text` without terminal escapes, text direction marks, or control characters other than tab and newline.
pub fn printable(text: &str) -> String {
    UNPRINTABLE.replace_all(text, "").into_owned()
}
