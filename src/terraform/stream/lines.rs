//! Cuts chunks into lines of bounded length.

/// The bytes kept of one line.
pub const MAX_LINE_LEN: usize = 256 * 1024;

pub struct Line {
    pub text: String,
    /// Whether it went on past [`MAX_LINE_LEN`].
    pub is_cut: bool,
}

#[derive(Default)]
pub struct Lines {
    pending: Vec<u8>,
    is_cut: bool,
}

impl Lines {
    /// The lines that `chunk` completes.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<Line> {
        let mut lines = Vec::new();
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            let ended = piece.strip_suffix(b"\n");
            let content = ended.unwrap_or(piece);
            let kept = content.len().min(MAX_LINE_LEN - self.pending.len());
            self.pending.extend_from_slice(&content[..kept]);
            self.is_cut |= kept < content.len();
            if ended.is_some() {
                lines.push(self.take());
            }
        }
        lines
    }

    /// A last line that has no newline.
    pub fn finish(&mut self) -> Option<Line> {
        (!self.pending.is_empty()).then(|| self.take())
    }

    fn take(&mut self) -> Line {
        let Self { pending, is_cut } = std::mem::take(self);
        Line { text: String::from_utf8_lossy(&pending).into_owned(), is_cut }
    }
}
