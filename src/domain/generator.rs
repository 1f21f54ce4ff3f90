//! How a stack's Terraform is made from something else.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Generator {
    /// From an Open Application Model `Application`, by plangate itself.
    Oam,
    Command(Recipe),
}

/// Each command is a program and its arguments, and is never empty.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipe {
    pub setup: Vec<Vec<String>>,
    pub render: Vec<String>,
    /// Which of a CDK app's stacks this is. None for the app itself, and for any other generator.
    pub part: Option<Part>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// As the app spells it.
    pub name: String,
    /// Where the app writes it, relative to the repository's root.
    pub dir: String,
}

impl Generator {
    pub fn part(&self) -> Option<&Part> {
        match self {
            Self::Oam => None,
            Self::Command(recipe) => recipe.part.as_ref(),
        }
    }
}
