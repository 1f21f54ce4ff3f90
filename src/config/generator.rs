//! The settings of generated stacks: `render` and `setup` in `plangate.toml`, and the server's `[render]`.

use std::path::PathBuf;

use serde::Deserialize;
use toml::{Spanned, Value};

use super::Variables;
use crate::domain::generator::{Generator, Recipe};

/// Apart from Terraform's own, which may hold or lead to credentials.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RenderSettings {
    pub env: Variables,
    pub readable: Vec<PathBuf>,
}

pub(super) type Key = Option<Spanned<Value>>;

/// An error is the byte at which the mistake is, and what to do about it.
pub(super) fn parse(render: &Key, setup: &Key) -> Result<Option<Generator>, (usize, String)> {
    let mistake = |key: &Spanned<Value>, message: &str| (key.span().start, message.to_owned());
    let Some(render) = render.as_ref().filter(|render| render.get_ref().as_str() != Some("oam")) else {
        return match setup {
            Some(setup) => Err(mistake(setup, "`setup` prepares for a `render` command, and this stack has none")),
            None => Ok(render.is_some().then_some(Generator::Oam)),
        };
    };
    let render = command(render.get_ref()).ok_or_else(|| {
        mistake(render, "`render` is \"oam\", or a program and its arguments, such as [\"node\", \"main.js\"]")
    })?;
    let setup = setup.as_ref().map_or(Ok(Vec::new()), |setup| {
        commands(setup.get_ref()).ok_or_else(|| {
            mistake(setup, "`setup` is a program and its arguments, such as [\"npm\", \"ci\"], or a list of those")
        })
    })?;
    Ok(Some(Generator::Command(Recipe { setup, render, part: None })))
}

fn command(value: &Value) -> Option<Vec<String>> {
    let words: Vec<String> = value.clone().try_into().ok()?;
    (!words.first()?.is_empty() && !words.concat().contains('\0')).then_some(words)
}

fn commands(value: &Value) -> Option<Vec<Vec<String>>> {
    command(value).map(|one| vec![one]).or_else(|| value.as_array()?.iter().map(command).collect())
}

#[cfg(test)]
mod tests {
    use crate::config::layout::Layout;

    #[test]
    fn a_generator_that_cannot_be_run_is_refused_with_its_line() {
        for (keys, expected) in [
            ("render = 'node main.js'", "line 4: `render` is \"oam\", or a program"),
            ("render = []", "line 4: `render` is"),
            ("render = ['node', 1]", "line 4: `render` is"),
            ("render = ['make']\nsetup = 'npm ci'", "line 5: `setup` is a program"),
            ("render = ['make']\nsetup = [['npm', 'ci'], []]", "line 5: `setup` is a program"),
            ("render = 'oam'\nsetup = ['make']", "line 5: `setup` prepares for a `render` command"),
            ("setup = ['make']", "line 4: `setup` prepares"),
        ] {
            let settings = format!("[[stack]]\nname = 'a'\ndir = '.'\n{keys}");
            let dir = tempfile::tempdir().unwrap();
            std::fs::write(dir.path().join("plangate.toml"), settings).unwrap();
            let error = Layout::read(dir.path()).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
