//! A resource's change as a flat list.

use std::collections::BTreeSet;

use super::{Action, ResourceChange, Step, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AttributeChange {
    /// Such as `rule[0].name` or `tags["cost centre"]`.
    pub path: String,
    /// As [`Value`] displays it; `None` for null or absent.
    pub before: Option<String>,
    pub after: Option<String>,
    pub forces_replacement: bool,
}

impl ResourceChange {
    /// The leaves that change, by path. Lists are compared by position.
    pub fn attributes(&self) -> Vec<AttributeChange> {
        let mut found = Vec::new();
        // A forgotten resource has no `after`, yet nothing about it changes.
        if self.action != Action::Forget {
            self.compare(&[], &self.before, &self.after, &mut found);
        }
        found
    }

    fn compare(&self, path: &[Step], before: &Value, after: &Value, found: &mut Vec<AttributeChange>) {
        let steps = shared_steps(before, after);
        if steps.is_empty() && (before != after || before.hides_a_change() || after.hides_a_change()) {
            let shown = |value: &Value| (*value != Value::Null).then(|| value.to_string());
            found.push(AttributeChange {
                path: path_text(path),
                before: shown(before),
                after: shown(after),
                forces_replacement: self
                    .replace_paths
                    .iter()
                    .any(|forcing| path.starts_with(forcing) || forcing.starts_with(path)),
            });
        }
        for step in steps {
            let (before, after) = (child(before, &step), child(after, &step));
            self.compare(&[path, &[step]].concat(), before, after, found);
        }
    }
}

/// The steps into two values of one shape. There are none where the pair has to be shown whole.
fn shared_steps(before: &Value, after: &Value) -> Vec<Step> {
    let indexes = |count: usize| (0..count).map(Step::Index).collect();
    let keys = |keys: BTreeSet<&String>| keys.into_iter().cloned().map(Step::Key).collect();
    match (before, after) {
        (Value::List(old), Value::List(new)) => indexes(old.len().max(new.len())),
        (Value::List(items), Value::Null) | (Value::Null, Value::List(items)) => indexes(items.len()),
        (Value::Object(old), Value::Object(new)) => keys(old.keys().chain(new.keys()).collect()),
        (Value::Object(fields), Value::Null) | (Value::Null, Value::Object(fields)) => keys(fields.keys().collect()),
        _ => Vec::new(),
    }
}

fn child<'a>(value: &'a Value, step: &Step) -> &'a Value {
    static ABSENT: Value = Value::Null;
    match (value, step) {
        (Value::List(items), Step::Index(index)) => items.get(*index),
        (Value::Object(fields), Step::Key(key)) => fields.get(key),
        _ => None,
    }
    .unwrap_or(&ABSENT)
}

fn path_text(path: &[Step]) -> String {
    let is_name = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let text: String = path
        .iter()
        .map(|step| match step {
            Step::Index(index) => format!("[{index}]"),
            Step::Key(key) if is_name(key) => format!(".{key}"),
            Step::Key(key) => format!("[{key:?}]"),
        })
        .collect();
    text.trim_start_matches('.').to_owned()
}
