//! Finds every value that a plan says, anywhere, is sensitive.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value as Json;

use super::document::{Module, Plan};

#[derive(Default)]
pub struct Secrets<'a> {
    /// Strings and numbers. A flag is hidden only where it is marked, or no `true` could be shown.
    pub texts: BTreeSet<String>,
    /// Whole lists and maps, so that an unmarked copy gives away neither its keys nor its flags.
    pub collections: HashSet<&'a Json>,
}

impl<'a> Secrets<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let mut secrets = Self::default();
        let resources = plan.resource_changes.iter().chain(&plan.resource_drift);
        for change in resources.map(|resource| &resource.change).chain(plan.output_changes.values()) {
            secrets.add_marked(&change.before, &change.before_sensitive);
            secrets.add_marked(&change.after, &change.after_sensitive);
        }
        for values in plan.planned_values.iter().chain([&plan.prior_state.values]) {
            for resource in values.root_module.all_resources() {
                secrets.add_marked(&resource.values, &resource.sensitive_values);
            }
            values.outputs.values().filter(|output| output.sensitive).for_each(|output| secrets.add(&output.value));
        }
        let root = &plan.configuration.root_module;
        secrets.add_module(root, &|name| plan.variables.get(name).map(|variable| &variable.value));
        secrets
    }

    fn add_module(&mut self, module: &'a Module, given: &dyn Fn(&str) -> Option<&'a Json>) {
        for (name, variable) in module.variables.iter().filter(|(_, variable)| variable.sensitive) {
            given(name).into_iter().chain([&variable.default]).for_each(|value| self.add(value));
        }
        for output in module.outputs.values().filter(|output| output.sensitive) {
            self.add(&output.expression["constant_value"]);
        }
        for call in module.module_calls.values() {
            self.add_module(&call.module, &|name| call.expressions.get(name)?.get("constant_value"));
        }
    }

    fn add_marked(&mut self, value: &'a Json, marks: &Json) {
        match marks {
            Json::Bool(true) => self.add(value),
            Json::Array(marks) => marks.iter().enumerate().for_each(|(i, marks)| self.add_marked(&value[i], marks)),
            Json::Object(marks) => marks.iter().for_each(|(key, marks)| self.add_marked(&value[key], marks)),
            _ => {}
        }
    }

    fn add(&mut self, value: &'a Json) {
        let children: Vec<&Json> = match value {
            Json::String(text) if !text.is_empty() => return self.texts.extend([text.clone()]),
            Json::Number(number) => return self.texts.extend([number.to_string()]),
            Json::Array(items) => items.iter().collect(),
            Json::Object(fields) => fields.values().collect(),
            _ => return,
        };
        if !children.is_empty() {
            self.collections.insert(value);
        }
        children.into_iter().for_each(|child| self.add(child));
    }
}
