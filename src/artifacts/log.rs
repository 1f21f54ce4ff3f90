//! The log of one stage. People read it, so only masked text is written to it.

use std::fs::{self, File};
use std::io::{self, Write};

use super::RunFiles;
use crate::domain::stage::StageName;

pub struct StageLog(File);

impl StageLog {
    /// Starts the log afresh.
    pub fn create(files: &RunFiles, stage: StageName) -> io::Result<Self> {
        fs::create_dir_all(files.logs())?;
        File::create(files.log(stage)).map(Self)
    }

    pub fn write(&self, text: &str) -> io::Result<()> {
        (&self.0).write_all(text.as_bytes())
    }

    pub fn line(&self, text: &str) -> io::Result<()> {
        self.write(&format!("{}\n", text.trim_end()))
    }
}
