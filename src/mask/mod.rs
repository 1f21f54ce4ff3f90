//! Hides known secrets in text.

mod forms;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

pub use text::printable;

/// What stands in for a secret, whatever its length.
pub const MASK: &str = "***";

/// A secret of fewer bytes is hidden only where it is the whole text. Hiding every `a` or `10` would ruin a log,
/// and the gaps would give the secret away.
pub const MIN_EMBEDDED_LEN: usize = 4;

/// A set of secrets, and the means to hide them. Clones share it.
#[derive(Clone, Default)]
pub struct Masker(Arc<Secrets>);

#[derive(Default)]
struct Secrets {
    values: BTreeSet<String>,
    finder: Option<AhoCorasick>,
}

impl Masker {
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        let values: BTreeSet<String> = secrets.into_iter().filter(|secret| !secret.trim().is_empty()).collect();
        let patterns: BTreeSet<String> = values.iter().flat_map(|secret| forms::of(secret)).collect();
        // A DFA would take hundreds of bytes for each byte of a certificate.
        let finder = (!patterns.is_empty()).then(|| {
            AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .build(&patterns)
                .expect("the automaton has room for gigabytes of secrets")
        });
        Self(Arc::new(Secrets { values, finder }))
    }

    /// A masker for these secrets and `more`.
    #[must_use]
    pub fn with(&self, more: impl IntoIterator<Item = String>) -> Self {
        Self::new(self.0.values.iter().cloned().chain(more))
    }

    /// The secrets, in clear.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.0.values.iter().map(String::as_str)
    }

    /// Whether `text` is exactly one of the secrets.
    pub fn is_secret(&self, text: &str) -> bool {
        self.0.values.contains(text)
    }

    /// Replaces each run of secrets, overlapping or touching, by one [`MASK`].
    pub fn mask(&self, text: &str) -> String {
        if self.is_secret(text) {
            return MASK.to_owned();
        }
        let masked = self.hide(text.as_bytes(), text.len(), &mut None);
        String::from_utf8(masked).expect("a match of UTF-8 in UTF-8 starts and ends between characters")
    }

    /// Masks text for a log. Control characters go first, since removing them can put a secret together.
    pub fn mask_printable(&self, text: &str) -> String {
        self.mask(&printable(text))
    }

    /// Masks all of an address but the resource's type, which is the provider's word and not the user's.
    pub fn mask_address(&self, address: &str, resource_type: &str) -> String {
        let type_step = format!(".{resource_type}.");
        let dotted = format!(".{address}");
        let Some((module, name)) = dotted.split_once(&type_step) else { return self.mask(address) };
        let masked = format!("{}{type_step}{}", self.mask(module), self.mask(name));
        // A secret may be too short to look for in text, and still be a whole instance key.
        let parts: Vec<_> = masked.strip_prefix('.').unwrap_or(&masked).split('"').collect();
        let parts =
            parts.iter().enumerate().map(|(i, part)| if i % 2 == 1 { self.mask(part) } else { (*part).to_owned() });
        parts.collect::<Vec<_>>().join("\"")
    }

    pub fn stream(&self) -> MaskStream {
        MaskStream { masker: self.clone(), pending: Vec::new(), hidden_until: None }
    }

    /// Masks `text[..end]`, looking past `end` for the rest of a secret. `hidden_until` is where the last hidden run
    /// ends, as an offset into `text`.
    fn hide(&self, text: &[u8], end: usize, hidden_until: &mut Option<usize>) -> Vec<u8> {
        let matches = self.0.finder.iter().flat_map(|finder| finder.find_overlapping_iter(text));
        let mut spans: Vec<_> = matches.filter(|found| found.start() < end).map(|found| found.range()).collect();
        spans.sort_unstable_by_key(|span| span.start);

        let mut masked = Vec::with_capacity(end);
        for span in spans {
            if hidden_until.is_none_or(|until| span.start > until) {
                masked.extend_from_slice(&text[hidden_until.unwrap_or(0)..span.start]);
                masked.extend_from_slice(MASK.as_bytes());
            }
            *hidden_until = (*hidden_until).max(Some(span.end));
        }
        masked.extend_from_slice(&text[hidden_until.unwrap_or(0).min(end)..end]);
        masked
    }
}

impl fmt::Debug for Masker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Masker({} secrets)", self.0.values.len())
    }
}

/// Masks bytes that come in chunks, holding back as many as could be the start of a secret.
pub struct MaskStream {
    masker: Masker,
    pending: Vec<u8>,
    hidden_until: Option<usize>,
}

impl MaskStream {
    /// The masked bytes that no later chunk can change.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.pending.extend_from_slice(chunk);
        let held = self.masker.0.finder.as_ref().map_or(0, |finder| finder.max_pattern_len() - 1);
        let settled = self.pending.len().saturating_sub(held);
        let masked = self.masker.hide(&self.pending, settled, &mut self.hidden_until);
        self.pending.drain(..settled);
        self.hidden_until = self.hidden_until.and_then(|until| until.checked_sub(settled));
        masked
    }

    /// The masked rest. A log cuts its streams short, and so drops it.
    #[cfg(test)]
    pub fn finish(mut self) -> Vec<u8> {
        self.masker.hide(&self.pending, self.pending.len(), &mut self.hidden_until)
    }
}
