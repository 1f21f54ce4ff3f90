//! The spellings in which a secret turns up in output.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::{MIN_EMBEDDED_LEN, printable};

/// Every text to search for on behalf of `secret`.
pub fn of(secret: &str) -> Vec<String> {
    // Logs are masked a line at a time, and a secret read from a file often loses its last newline.
    let mut parts: Vec<&str> = [secret, secret.trim()].into_iter().chain(secret.lines().map(str::trim)).collect();
    parts.dedup();
    parts.into_iter().flat_map(spellings).collect()
}

fn spellings(text: &str) -> Vec<String> {
    if text.len() < MIN_EMBEDDED_LEN {
        return Vec::new();
    }
    let json = json_escaped(text);
    let url = percent_encoded(text);
    let mut spellings = vec![
        text.to_owned(),
        printable(text),
        go_json_escaped(&json),
        json,
        url.replace("%20", "+"),
        url,
        STANDARD_NO_PAD.encode(text),
    ];
    spellings.retain(|spelling| spelling.len() >= MIN_EMBEDDED_LEN);
    spellings
}

fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Go, and so `jsonencode()`, also escapes what is special in HTML.
fn go_json_escaped(json: &str) -> String {
    ['<', '>', '&', '\u{2028}', '\u{2029}']
        .into_iter()
        .fold(json.to_owned(), |text, special| text.replace(special, &format!("\\u{:04x}", u32::from(special))))
}

fn percent_encoded(text: &str) -> String {
    text.bytes()
        .map(|byte| match byte {
            b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'-' | b'_' | b'.' | b'~' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        })
        .collect()
}
