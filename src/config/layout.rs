//! A repository's stacks: those its `plangate.toml` lists, or the conventional ones.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use toml::Spanned;

use crate::domain::names::{CustomType, NameScope, NameSettings};
use crate::domain::stack::{BOOTSTRAP, Stack, is_valid_name};

pub const FILE_NAME: &str = "plangate.toml";
const MAX_BYTES: usize = 256 * 1024;
const PLANS: &str = "plans";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layout {
    /// Never empty. The bootstrap stack, if there is one, is first.
    pub stacks: Vec<Stack>,
    pub names: NameSettings,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(default)]
    stack: Vec<StackEntry>,
    names: Option<Spanned<NameSettings>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StackEntry {
    name: Spanned<String>,
    dir: Spanned<String>,
    inputs: Option<Spanned<toml::Value>>,
    depends_on: Option<Spanned<toml::Value>>,
    render: Option<Spanned<toml::Value>>,
}

/// What is wrong, and at which byte of the file.
struct Mistake(usize, String);

impl Mistake {
    fn at<T>(value: &Spanned<T>, message: String) -> Self {
        Self(value.span().start, message)
    }
}

impl Layout {
    /// `is_dir` is asked about paths relative to the repository's root, never about the root itself.
    pub fn discover(plangate_toml: Option<&[u8]>, is_dir: impl Fn(&str) -> bool) -> Result<Self> {
        let bytes = plangate_toml.unwrap_or_default();
        ensure!(bytes.len() <= MAX_BYTES, "{FILE_NAME} is larger than the limit of {} KiB", MAX_BYTES / 1024);
        let text = str::from_utf8(bytes).map_err(|_| anyhow!("{FILE_NAME} is not UTF-8 text; save it as UTF-8"))?;
        let text = text.trim_start_matches('\u{feff}');
        Self::parse(text, &is_dir).map_err(|Mistake(offset, message)| {
            let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
            anyhow!("{FILE_NAME}, line {line}: {message}")
        })
    }

    /// The layout of a checked-out repository. Links that lead out of it are not followed.
    pub fn read(root: &Path) -> Result<Self> {
        let root = root.canonicalize().with_context(|| format!("cannot open {}", root.display()))?;
        let bytes = read_inside(&root, FILE_NAME, MAX_BYTES).with_context(|| format!("cannot read {FILE_NAME}"))?;
        let is_dir = |dir: &str| root.join(dir).canonicalize().is_ok_and(|dir| dir.starts_with(&root) && dir.is_dir());
        Self::discover(bytes.as_deref(), is_dir)
    }

    fn parse(text: &str, is_dir: &impl Fn(&str) -> bool) -> Result<Self, Mistake> {
        let settings: Settings = toml::from_str(text)
            .map_err(|error| Mistake(error.span().map_or(0, |span| span.start), error.message().into()))?;

        let mut stacks = Vec::new();
        for entry in &settings.stack {
            stacks.push(entry.to_stack(&stacks, is_dir)?);
        }
        if stacks.is_empty() {
            stacks.push(if is_dir(PLANS) { Stack::new(PLANS, PLANS) } else { Stack::new("root", ".") });
        }
        if is_dir(BOOTSTRAP) {
            stacks.insert(0, Stack::new(BOOTSTRAP, BOOTSTRAP));
        }

        if let Some(names) = settings.names.as_ref().filter(|names| !is_identifier(&names.get_ref().variable)) {
            return Err(Mistake::at(
                names,
                "`variable` must be a Terraform variable's name, such as \"prefix\"".into(),
            ));
        }
        if let Some(names) = &settings.names {
            let lacks_container = |it: &CustomType| it.scope == NameScope::Parent && it.container.is_none();
            if let Some((name, _)) = names.get_ref().types.iter().find(|(_, custom)| lacks_container(custom)) {
                return Err(Mistake::at(
                    names,
                    format!("{name} needs `container`: the argument that names its parent"),
                ));
            }
        }
        Ok(Self { stacks, names: settings.names.map(Spanned::into_inner).unwrap_or_default() })
    }
}

impl StackEntry {
    fn to_stack(&self, earlier: &[Stack], is_dir: &impl Fn(&str) -> bool) -> Result<Stack, Mistake> {
        for (key, value) in [("inputs", &self.inputs), ("depends_on", &self.depends_on), ("render", &self.render)] {
            if let Some(value) = value {
                return Err(Mistake::at(value, format!("`{key}` is not supported by this version of plangate")));
            }
        }

        let name = self.name.get_ref();
        let bad_name = |why: &str| Err(Mistake::at(&self.name, format!("the stack name {name:?} {why}")));
        if !is_valid_name(name) {
            return bad_name("must be 1 to 64 of a-z, 0-9, _ and -");
        }
        if name == BOOTSTRAP {
            return bad_name("is reserved for bootstrap/, which is a stack without being listed");
        }
        if earlier.iter().any(|stack| stack.name == *name) {
            return bad_name("is used twice");
        }

        let written = self.dir.get_ref();
        let bad_dir = |why: &str| Err(Mistake::at(&self.dir, format!("the directory {written:?} {why}")));
        let parts: Vec<_> = written.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if written.is_empty() || written.starts_with('/') || written.contains('\\') || parts.contains(&"..") {
            return bad_dir("must be a path inside the repository, such as \"stacks/app\", with no `..`");
        }
        let dir = if parts.is_empty() { ".".into() } else { parts.join("/") };
        if dir == BOOTSTRAP {
            return bad_dir("is the bootstrap stack, which is a stack without being listed");
        }
        if let Some(other) = earlier.iter().find(|stack| stack.dir == dir) {
            return bad_dir(&format!("already belongs to the stack {:?}", other.name));
        }
        if dir != "." && !is_dir(&dir) {
            return bad_dir("is not in the repository");
        }
        Ok(Stack::new(name, &dir))
    }
}

/// Up to one byte more than `limit`, so that the caller can tell a file that is too large.
pub(super) fn read_inside(root: &Path, name: &str, limit: usize) -> Result<Option<Vec<u8>>> {
    let path = match root.join(name).canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        path => path?,
    };
    if !path.starts_with(root) || !path.is_file() {
        bail!("it must be a file inside the repository");
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stacks(settings: &str, dirs: &[&str]) -> String {
        match Layout::discover(Some(settings.as_bytes()), |dir| dirs.contains(&dir)) {
            Ok(layout) => layout.stacks.iter().map(|s| format!("{}={}", s.name, s.dir)).collect::<Vec<_>>().join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn with_no_list_the_stack_is_plans_or_the_root() {
        assert_eq!(stacks("", &[]), "root=.");
        assert_eq!(stacks("", &["plans", "bootstrap"]), "bootstrap=bootstrap plans=plans");
    }

    #[test]
    fn listed_stacks_follow_bootstrap_however_the_file_was_saved() {
        let settings = "\u{feff}[[stack]]\r\nname = 'app'\r\ndir = './stacks/app/'\r\n";
        assert_eq!(stacks(settings, &["plans", "bootstrap", "stacks/app"]), "bootstrap=bootstrap app=stacks/app");
    }

    #[test]
    fn a_mistake_names_its_line() {
        for (rest, expected) in [
            ("name = 'B'\ndir = 'b'", "line 5: the stack name \"B\" must be"),
            ("name = 'a'\ndir = 'b'", "line 5: the stack name \"a\" is used twice"),
            ("name = 'bootstrap'\ndir = 'b'", "line 5: the stack name \"bootstrap\" is reserved"),
            ("name = 'b'\ndir = 'a/'", "line 6: the directory \"a/\" already belongs"),
            ("name = 'b'\ndir = '../b'", "line 6: the directory \"../b\" must be a path inside"),
            ("name = 'b'\ndir = '/b'", "line 6: the directory \"/b\" must be a path inside"),
            ("name = 'b'\ndir = 'c'", "line 6: the directory \"c\" is not in"),
            ("name = 'b'\ndir = 'b'\ncolour = 1", "line 7: unknown field `colour`"),
            ("name = 'b'\ndir = 'b'\ninputs = { x = 'a.x' }", "line 7: `inputs` is not supported"),
            ("name = 'b'\ndir = 'b'\n[names]\nvariable = 'var.p'", "line 7: `variable` must be"),
        ] {
            let error = stacks(&format!("[[stack]]\nname = 'a'\ndir = 'a'\n[[stack]]\n{rest}"), &["a", "b"]);
            assert!(error.contains(expected), "{error}");
        }
        assert!(stacks(&"#".repeat(MAX_BYTES + 1), &[]).contains("larger than the limit"));
    }
}
