//! Secrets that can be known before a plan exists. A plan that fails never names its own, yet may quote them.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::domain::stack::Flavor;
use crate::hcl::syntax::Expr;
use crate::hcl::{self, Module, Tree};

/// Every value that the defaults, the variable files or `env` offer for a sensitive variable of a root module. Blocks.
pub fn in_variables(
    root: &Path,
    dir: &str,
    var_files: &[String],
    flavor: Flavor,
    env: &BTreeMap<String, String>,
) -> Result<Vec<String>> {
    hcl::with_deep_stack(|| {
        let tree = Tree::confined(root)?;
        let dir = tree.real_path(dir)?;
        let (module, files) = (Module::load(&tree, &dir, flavor)?, hcl::variable_files(&tree, &dir, var_files)?);
        let mut found = Vec::new();
        for (address, block) in module.blocks() {
            let Some(name) = address.strip_prefix("var.") else { continue };
            if matches!(block.body.value("sensitive"), None | Some(Expr::Bool(false))) {
                continue;
            }
            let in_files = files.iter().flatten().filter_map(|values| values.value(name));
            in_files.chain(block.body.value("default")).for_each(|value| literals(value, &mut found));
            if let Some(given) = env.get(&format!("TF_VAR_{name}")) {
                leaves(&serde_json::from_str(given).unwrap_or_default(), &mut found);
                found.push(given.clone());
            }
        }
        Ok(found)
    })
}

/// The values that a state marks as sensitive.
pub(super) fn in_state(json: impl Read) -> Vec<String> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct State {
        outputs: BTreeMap<String, Json>,
        resources: Vec<Json>,
    }
    let state: State = serde_json::from_reader(json).unwrap_or_default();
    let mut found = Vec::new();
    for output in state.outputs.values().filter(|output| output["sensitive"] == true) {
        leaves(&output["value"], &mut found);
    }
    for instance in state.resources.iter().flat_map(|resource| list(&resource["instances"])) {
        for path in list(&instance["sensitive_attributes"]) {
            leaves(untyped(list(path).iter().fold(&instance["attributes"], follow)), &mut found);
        }
    }
    found
}

fn follow<'a>(value: &'a Json, step: &Json) -> &'a Json {
    match untyped(&step["value"]) {
        Json::String(key) => &untyped(value)[key],
        index => &untyped(value)[index.as_u64().and_then(|index| index.try_into().ok()).unwrap_or(usize::MAX)],
    }
}

/// A state wraps a value whose type the schema leaves open as `{"value": …, "type": …}`.
fn untyped(value: &Json) -> &Json {
    match value.as_object() {
        Some(fields) if fields.len() == 2 && fields.contains_key("type") => fields.get("value").unwrap_or(value),
        _ => value,
    }
}

fn list(value: &Json) -> &[Json] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn leaves(value: &Json, found: &mut Vec<String>) {
    match value {
        Json::String(text) => found.push(text.clone()),
        Json::Number(number) => found.push(number.to_string()),
        Json::Array(items) => items.iter().for_each(|item| leaves(item, found)),
        Json::Object(fields) => fields.values().for_each(|field| leaves(field, found)),
        Json::Null | Json::Bool(_) => {}
    }
}

fn literals(value: &Expr, found: &mut Vec<String>) {
    match value {
        Expr::Text(text) => found.push(text.clone()),
        Expr::Number(number) => found.push(number.to_string()),
        Expr::List(parts) | Expr::Template(parts) => parts.iter().for_each(|part| literals(part, found)),
        Expr::Object(fields) => fields.iter().for_each(|(_, field)| literals(field, found)),
        _ => {}
    }
}
